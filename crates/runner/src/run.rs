//! `statekeep run`: the user's own command, with credentials for one state.

use statekeep_api::words::count;
use statekeep_api::{Client, HoldKind, Status};
use statekeep_check::project::Target;

use crate::host::Runner;
use crate::near;
use crate::session::{Invocation, Leftovers, Session, guard};

/// Returns the command's exit code. With no target, the command names its own states.
pub async fn run(
    runner: &Runner,
    invocation: &Invocation,
    target: Option<&Target>,
) -> anyhow::Result<u8> {
    let session = Session::open(runner, target).await?;
    session.require_our_backend(invocation)?;
    let run = session.scoped(async |session, before| {
        if let Some(before) = &before {
            guard::require_no_stray_migration(invocation, before)?;
            announce(runner, &session.client(), before).await;
        }
        let leftovers = Leftovers::before(invocation, before.as_ref().and_then(|it| it.version));
        let code = session.run(invocation).await?;
        let after = session.watch.last_status().await;
        let may_need_plan = after.as_ref().is_none_or(|it| it.has_hold(HoldKind::NeedsPlan));
        if may_need_plan && invocation.has_planned_all(code) {
            session.watch.report_plan().await;
        }
        if let Some(before) = before {
            leftovers.report(runner, &before.path, after.as_ref());
        }
        Ok(code)
    });
    run.await
}

/// Says what is unusual about the state, before a client uses it.
pub(crate) async fn announce(runner: &Runner, client: &Client, status: &Status) {
    let path = &status.path;
    for hold in &status.holds {
        runner.say(&hold.message);
    }
    if status.quarantined > 0 {
        let waiting = count(status.quarantined, "refused write");
        runner.say(format!(
            "{path} has {waiting} in quarantine, so it may lack resources that exist. See `statekeep quarantine list {path}`"
        ));
    }
    if status.version.is_some() || !status.holds.is_empty() {
        return;
    }
    match status.deleted_at {
        Some(time) => runner.say(format!(
            "{path} was deleted at {time}, so it has no state; an apply starts a new one."
        )),
        None => runner.say(format!("{path} has no state yet; an apply starts a new one.")),
    }
    if let Some(hint) = near::did_you_mean(client, path).await {
        runner.say(hint);
    }
}
