mod environment;
mod guard;
mod invocation;
mod leftovers;
mod processes;
mod session;
mod supervise;
mod terminal;
mod watch;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::Args;
use statekeep_api::{Client, Status};

pub use self::guard::BACKEND_BLOCK;
pub use self::invocation::Invocation;
pub use self::leftovers::Leftovers;
pub use self::session::{Session, Stops};
use crate::connect::Connection;
use crate::locate::Which;
use crate::near;
use crate::output::{self, count};

/// The hold that a successful plan lifts.
pub const NEEDS_PLAN: &str = "needs-plan";

/// Run Terraform or OpenTofu against a state, through an empty `backend "http" {}`
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep run prod/network -- terraform apply
  statekeep run --env staging -- tofu plan
  statekeep run -- terragrunt run --all plan

It returns the command's exit code.")]
pub struct Run {
    #[command(flatten)]
    which: Which,
    /// Set no address, for a command that names its own states [default: for terragrunt]
    #[arg(long, conflicts_with_all = ["path", "env"])]
    credentials_only: bool,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// Marked, since it shares the terminal with the command.
pub fn say(text: impl AsRef<str>) {
    output::note(format!("statekeep: {}", text.as_ref()));
}

impl Run {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        let invocation = Invocation::new(self.command)?;
        let names_its_states = self.credentials_only || invocation.is_terragrunt();
        if names_its_states && self.which.is_given() {
            say("Each Terragrunt unit names its own state, so only credentials are passed on.");
        }
        let target =
            (!names_its_states).then(|| self.which.for_root(&invocation.folder)).transpose()?;
        let session = Session::new(Connection::from_environment().await?, target.as_ref())?;
        session.require_our_backend(&invocation)?;
        let run = session.around(async |session, before| {
            if let Some(before) = &before {
                guard::require_no_stray_migration(&invocation, before)?;
                announce(&session.client(), before).await;
            }
            let leftovers =
                Leftovers::before(&invocation, before.as_ref().and_then(|it| it.version));
            let code = session.run(&invocation).await?;
            let after = session.watch.last_status().await;
            let may_be_held =
                after.as_ref().is_none_or(|it| it.holds.iter().any(|hold| hold.kind == NEEDS_PLAN));
            if may_be_held && invocation.has_planned_all(code) {
                session.watch.report_plan().await;
            }
            before.inspect(|before| leftovers.report(&before.path, after.as_ref()));
            Ok(ExitCode::from(code))
        });
        run.await
    }
}

pub async fn announce(client: &Client, status: &Status) {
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
