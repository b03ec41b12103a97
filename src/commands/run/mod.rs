mod environment;
mod guard;
mod invocation;
mod leftovers;
mod supervise;
mod terminal;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;
use statekeep_api::{Client, StateFilter, StatePage, StatePath, Status};

pub use self::guard::BACKEND_BLOCK;
use self::invocation::Invocation;
use self::leftovers::Leftovers;
use self::watch::Watch;
use crate::connect::Connection;
use crate::locate::Which;
use crate::output::{self, count};

const MAX_NEAR_MATCHES: usize = 3;

/// Run Terraform or OpenTofu against a state, through an empty `backend "http" {}`
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep run prod/network -- terraform apply
  statekeep run --env staging -- tofu plan

It returns the command's exit code.")]
pub struct Run {
    #[command(flatten)]
    which: Which,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Marked, since it shares the terminal with the command.
fn say(text: impl AsRef<str>) {
    output::note(format!("statekeep: {}", text.as_ref()));
}

impl Run {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        let invocation = Invocation::new(self.command)?;
        let (path, var_files) = self.which.for_root(&invocation.folder)?;
        let connection = Connection::from_environment()?;
        let address = format!("{}/state/{path}", connection.client.url());
        guard::require_our_backend(&invocation, &address)?;

        let session = statekeep_seal::random_hex::<8>()?;
        let mut watch = Watch::new(&connection.client, &path, &session);
        let before = watch.first_status().await?;
        announce(&connection.client, &before).await;
        let leftovers = Leftovers::before(&invocation, &before);

        let variables =
            environment::variables(&connection, &address, &session, &invocation, &var_files)?;
        let code = tokio::select! {
            code = supervise::run_to_end(&invocation, variables) => code?,
            never = watch.follow() => match never {},
        };
        leftovers.report(&path, watch.last_status().await.as_ref());
        Ok(ExitCode::from(code))
    }
}

async fn announce(client: &Client, status: &Status) {
    let path = &status.path;
    for hold in &status.holds {
        say(&hold.message);
    }
    if status.quarantined > 0 {
        let waiting = count(status.quarantined, "refused write");
        say(format!(
            "{path} has {waiting} in quarantine, so it may lack resources that exist. See `statekeep quarantine list {path}`"
        ));
    }
    if status.version.is_some() || !status.holds.is_empty() {
        return;
    }
    match status.deleted_at {
        Some(time) => say(format!(
            "{path} was deleted at {time}, so it has no state; an apply starts a new one."
        )),
        None => say(format!("{path} has no state yet; an apply starts a new one.")),
    }
    // Only a hint, so a failure to list is no reason to stop.
    let states =
        client.list::<StatePage>("states", &StateFilter::default(), None).await.unwrap_or_default();
    let near = near_matches(path, states.iter().map(|state| &state.path));
    if !near.is_empty() {
        say(format!("Did you mean {}?", near.join(" or ")));
    }
}

/// Paths a typo away, and those that differ only by a missing or extra start or end.
fn near_matches<'a>(path: &StatePath, known: impl Iterator<Item = &'a StatePath>) -> Vec<&'a str> {
    let wanted = path.as_str().to_lowercase();
    let extends =
        |long: &str, short: &str| long.starts_with(short) || long.ends_with(&format!("/{short}"));
    let mut near: Vec<(usize, &str)> = known
        .filter_map(|known| {
            let other = known.as_str().to_lowercase();
            let distance = strsim::osa_distance(&wanted, &other);
            let is_near = distance <= (wanted.len() / 4).clamp(1, 3)
                || extends(&wanted, &other)
                || extends(&other, &wanted);
            is_near.then_some((distance, known.as_str()))
        })
        .collect();
    near.sort_unstable();
    near.into_iter().take(MAX_NEAR_MATCHES).map(|(_, path)| path).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn near_matches_are_typos_and_missing_parts() {
        let known: [StatePath; 3] =
            ["prod/network", "prod/dns", "dev/app"].map(|path| path.parse().unwrap());
        for (typed, expected) in [
            ("prod/netwrok", &["prod/network"][..]),
            ("Prod/DNS", &["prod/dns"]),
            ("network", &["prod/network"]),
            ("prod/net", &["prod/network"]),
            ("prod/billing", &[]),
        ] {
            assert_eq!(near_matches(&typed.parse().unwrap(), known.iter()), expected, "{typed}");
        }
    }
}
