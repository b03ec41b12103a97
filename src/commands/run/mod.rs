mod environment;
mod guard;
mod invocation;
mod leftovers;
mod processes;
mod supervise;
mod terminal;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;
use statekeep_api::{Client, Status};

pub use self::guard::BACKEND_BLOCK;
use self::invocation::Invocation;
use self::leftovers::Leftovers;
use self::watch::Watch;
use crate::connect::Connection;
use crate::locate::Which;
use crate::near;
use crate::output::{self, count};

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
        let mut connection = Connection::from_environment().await?;
        let address = format!("{}/state/{path}", connection.client.url());
        guard::require_our_backend(&invocation, &address)?;

        let mut watch = Watch::new(&connection, &path)?;
        let before = watch.begin().await;
        connection.client = watch.client.clone();
        let outcome = async {
            let before = before?;
            announce(&connection.client, &before).await;
            let leftovers = Leftovers::before(&invocation, &before);
            let variables = environment::variables(
                &connection,
                &address,
                &watch.session,
                &invocation,
                &var_files,
            )?;
            let code = tokio::select! {
                code = supervise::run_to_end(&invocation, variables) => code?,
                never = watch.follow() => match never {},
            };
            leftovers.report(&path, watch.last_status().await.as_ref());
            Ok(ExitCode::from(code))
        };
        let outcome = outcome.await;
        watch.end().await;
        outcome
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
    if let Some(hint) = near::did_you_mean(client, path).await {
        say(hint);
    }
}
