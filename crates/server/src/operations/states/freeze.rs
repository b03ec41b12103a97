//! Lifting the freeze that a violation has put on a path.

use statekeep_api::{AcceptState, HoldKind, Status};
use statekeep_db::change;
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use super::{overview, separation};
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::operations::head;
use crate::states::{State, check_reason, holds};
use crate::{locks, runs};

/// An operator's word that the state is right as it stands. The run's verdict stays.
pub async fn accept(app: &App, actor: &Actor, request: AcceptState) -> Result<Status> {
    let AcceptState { path, reason, if_version } = request;
    perform(app, actor, Operation::AcceptState, Scope::Path(&path), async {
        check_reason(&reason)?;
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            head::require_unmoved(&state, if_version)?;
            let run = runs::last_to_freeze(tx, &path).await?;
            // It could write again, and only its first violation freezes.
            if run.as_ref().is_some_and(|run| run.ended_at.is_none()) {
                locks::require_none(tx, &state).await?;
            }
            if holds::lift(tx, &state, HoldKind::Frozen).await? {
                if let Some(run) = &run {
                    separation::require_other_than_applier(&app, &actor, run)?;
                }
                let event =
                    NewEvent::new(&actor, Operation::AcceptState).path(&path).version(state.head);
                tx.record(event.with("reason", reason).with("run_id", run.map(|run| run.id)));
            }
            overview::describe(&app, tx, &actor, &path).await
        })
        .await
    })
    .await
}
