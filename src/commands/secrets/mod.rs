mod evict;
mod list;
mod prove;
mod purge;

use std::process::ExitCode;

use clap::{Args, Subcommand};
use statekeep_api::{Secret, Selection, StatePath, Unscanned};

use crate::output::{Output, columns, note, one_line, ranges};

/// See which secrets states hold and who has read them, and take them out
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep secrets list prod/app")]
pub enum Secrets {
    List(list::List),
    Find(list::Find),
    Exposure(list::Exposure),
    Evict(evict::Evict),
    Purge(purge::Purge),
    Prove(prove::Prove),
    VerifyProof(prove::VerifyProof),
}

impl Secrets {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        match self {
            Self::Prove(command) => return command.execute(output).await,
            Self::VerifyProof(command) => return command.execute(output).await,
            Self::List(command) => command.execute(output).await?,
            Self::Find(command) => command.execute(output).await?,
            Self::Exposure(command) => command.execute(output).await?,
            Self::Evict(command) => command.execute(output).await?,
            Self::Purge(command) => command.execute(output).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

#[derive(Args)]
struct Choice {
    /// The state, such as prod/app
    path: StatePath,
    /// Every secret that is no longer in the current version
    #[arg(long, required_unless_present = "secret", conflicts_with = "secret")]
    retired: bool,
    /// A secret's id, from `secrets list`
    #[arg(long, value_name = "ID")]
    secret: Vec<String>,
}

impl From<Choice> for Selection {
    fn from(Choice { path, retired, secret }: Choice) -> Self {
        Self { path, retired, secrets: secret }
    }
}

fn content_name(version: Option<i64>, quarantine_id: Option<i64>) -> String {
    match (version, quarantine_id) {
        (Some(number), _) => format!("version {number}"),
        (_, Some(id)) => format!("quarantined write {id}"),
        _ => "a stored plan".into(),
    }
}

pub fn warn_unscanned(unscanned: &[Unscanned]) {
    for Unscanned { path, version, quarantine_id, cause } in unscanned {
        note(format!(
            "not scanned: {} of {path}: {}",
            content_name(*version, *quarantine_id),
            one_line(cause)
        ));
    }
}

/// A row per place, under its secret's first.
pub fn table(secrets: &[Secret]) -> String {
    let heading = ["SECRET", "PATH", "STATUS", "PLACE", "VERSIONS", "REMEDY"].map(String::from);
    let rows = secrets.iter().flat_map(|secret| {
        secret.places.iter().enumerate().map(|(row, place)| {
            let once = |text: &str| if row == 0 { text.into() } else { String::new() };
            let quarantined = (!place.quarantined.is_empty())
                .then(|| format!(" quarantine {}", ranges(&place.quarantined)));
            let held_by = ranges(&place.versions) + &quarantined.unwrap_or_default();
            let place_name = format!("{}.{}", place.address, place.attribute);
            [
                once(&secret.id),
                once(secret.path.as_str()),
                once(&secret.status),
                place_name,
                held_by.trim().into(),
                place.remedy.clone(),
            ]
        })
    });
    columns([heading].into_iter().chain(rows))
}
