//! The applier's report at the end of a run.

use statekeep_api::{Code, FinishedRun};
use statekeep_db::change;
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, RunScope, Scope};

use crate::app::App;
use crate::authorize::perform;
use crate::runs::lifecycle::note_exit;
use crate::runs::list;
use crate::states::State;

/// The applier's word on how the client exited. It settles what no state can show, and never
/// clears a violation or a pending change.
pub async fn finish(app: &App, actor: &Actor, exit_code: u8) -> Result<FinishedRun> {
    perform(app, actor, Operation::FinishRun, Scope::Anywhere, async {
        let Some(RunScope { run_id, path, .. }) = &actor.run_scope else {
            return Err(Error::invalid(Code::NotARun, "only a run's own credential can finish it"));
        };
        let run = change!(app.store, path, [app, path, run_id], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            note_exit(&app, tx, &state, &run_id, exit_code).await
        });
        match run.await? {
            Some(run) => Ok(FinishedRun { run: Some(list::record(app, actor, run).await?) }),
            None => Ok(FinishedRun { run: None }),
        }
    })
    .await
}
