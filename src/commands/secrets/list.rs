//! The commands that only show something.

use std::io::{self, IsTerminal, Read};

use anyhow::ensure;
use clap::Args;
use statekeep_api::{
    Client, EventFilter, EventPage, ExposureFilter, FindSecret, FoundSecrets, Glob, GlobQuery,
    Secret, SecretsPage, Time,
};
use statekeep_formats::text;

use super::{table, warn_unscanned};
use crate::connect;
use crate::output::{Limit, Output, columns, count, note};

/// More than the server takes in one request.
const MAX_VALUE: u64 = 200_000;

/// List live, retired and purged secrets, with every place and version
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep secrets list 'prod/**'")]
pub struct List {
    /// A path, or a glob [default: every state]
    path: Option<Glob>,
    #[command(flatten)]
    limit: Limit,
}

/// Read a leaked value from stdin, and say where it is
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep secrets find < leaked.txt")]
pub struct Find {}

/// Show who has had which secret; with --actor, what to rotate if that one is compromised
#[derive(Args)]
#[command(
    after_help = "Examples:\n  statekeep secrets exposure prod/app\n  statekeep secrets exposure --actor ci --since 30d"
)]
pub struct Exposure {
    /// A path, or a glob [default: every state]
    path: Option<Glob>,
    /// A token's name, or a principal
    #[arg(long, visible_alias = "principal")]
    actor: Option<String>,
    /// From this time: 2026-03-01T09:30:00Z, 2026-03-01, or 2h for two hours ago
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    #[command(flatten)]
    limit: Limit,
}

async fn show(
    client: &Client,
    output: &Output,
    (route, query): (&str, &impl serde::Serialize),
    Limit { limit }: Limit,
    text: impl FnOnce(&[Secret]) -> String,
) -> anyhow::Result<()> {
    let mut secrets = Vec::new();
    let mut unscanned = Vec::new();
    let states = client.list::<SecretsPage>(route, query, None).await?;
    if states.is_empty() {
        note("No state matches; see `statekeep state list`.");
    }
    for state in states {
        secrets.extend(state.secrets);
        unscanned.extend(state.unscanned);
    }
    secrets.truncate(limit.unwrap_or(usize::MAX));
    warn_unscanned(&unscanned);
    output.result(
        &serde_json::json!({"secrets": secrets, "unscanned": unscanned}),
        || match secrets.is_empty() {
            true => "No secret was found.".into(),
            false => text(&secrets),
        },
    )
}

impl List {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::long_timeout_client().await?;
        show(&client, output, ("secrets", &GlobQuery { path: self.path }), self.limit, |secrets| {
            let with = |status| secrets.iter().filter(|secret| secret.status == status).count();
            format!(
                "{}\n\n{} live, {}{} retired, {} purged.",
                table(secrets),
                with("live"),
                Some(with("quarantined"))
                    .filter(|n| *n > 0)
                    .map(|n| format!("{n} quarantined, "))
                    .unwrap_or_default(),
                with("retired"),
                with("purged")
            )
        })
        .await
    }
}

/// A mistyped name would otherwise look like an all-clear.
async fn require_on_record(client: &Client, actor: &str) -> anyhow::Result<()> {
    let filter = EventFilter { actor: Some(actor.into()), ..EventFilter::default() };
    let events = client.list::<EventPage>("audit/events", &filter, Some(1)).await?;
    ensure!(
        !events.is_empty(),
        "no event on your paths is by {actor}. If it has done anything there, its name is another; \
         `statekeep secrets exposure` lists everyone"
    );
    Ok(())
}

impl Exposure {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let Self { path, actor, since, limit } = self;
        let client = connect::long_timeout_client().await?;
        if let Some(actor) = &actor {
            require_on_record(&client, actor).await?;
        }
        let filter = ExposureFilter { path, actor, since };
        show(&client, output, ("secrets/exposure", &filter), limit, |secrets| {
            let heading = ["SECRET", "PATH", "STATUS", "PLACE", "WHO", "READS", "WRITES", "FIRST", "LAST"];
            let rows = secrets.iter().flat_map(|secret| {
                let place = secret.places.first().map(|place| format!("{}.{}", place.address, place.attribute)).unwrap_or_default();
                secret.readers.iter().flatten().map(move |reader| {
                    let [reads, writes] = [reader.reads, reader.writes].map(|number| number.to_string());
                    let [first, last] = [reader.first, reader.last].map(|time| time.to_string());
                    [secret.id.clone(), secret.path.to_string(), secret.status.clone(), place.clone(), reader.actor.clone(), reads, writes, first, last]
                })
            });
            let advice = filter.actor.as_ref().map(|actor| {
                format!("\n\nIf {actor} is compromised, rotate {}. One that has left the state may still be in use.", count(secrets.len(), "secret"))
            });
            columns([heading.map(String::from)].into_iter().chain(rows)) + &advice.unwrap_or_default()
        })
        .await
    }
}

impl Find {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::long_timeout_client().await?;
        if io::stdin().is_terminal() {
            note("Paste the value, then press Enter and Ctrl-D.");
        }
        let mut bytes = Vec::new();
        io::stdin().take(MAX_VALUE).read_to_end(&mut bytes)?;
        let value = text::decode(&bytes)?.replace("\r\n", "\n");
        let found: FoundSecrets = client.post("secrets/find", &FindSecret { value }).await?;
        if found.unscanned > 0 {
            note(format!(
                "{} could not be scanned in full; `statekeep secrets list` names them.",
                count(found.unscanned, "version")
            ));
        }
        output.result(&found, || match found.secrets.is_empty() {
            true => "It is not among the secrets that were detected on your paths. Only a whole value matches.".into(),
            false => table(&found.secrets),
        })
    }
}
