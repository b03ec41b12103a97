//! Soft deletion. Every version stays, until retention removes it.

use statekeep_api::{Code, Delete, HoldKind, StatePath, Status, Time, Undelete};
use statekeep_db::{Transaction, change};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};

use super::import;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::history::versions;
use crate::operations::states::{overview, retention, workspaces};
use crate::states::{LockedState, State, check_reason, holds};
use crate::{locks, plans};

async fn lock_with_versions(tx: &mut Transaction, path: &StatePath) -> Result<LockedState> {
    State::lock(tx, path)
        .await?
        .filter(|state| state.head.is_some())
        .ok_or_else(|| State::absent(path))
}

async fn set_deleted(tx: &mut Transaction, state: &LockedState, time: Option<Time>) -> Result<()> {
    locks::require_none(tx, state).await?;
    let cause = if time.is_some() { "the state was deleted" } else { "the state was undeleted" };
    plans::void(tx, state, cause).await?;
    state.set_deleted(tx, time).await
}

pub async fn delete(
    app: &App,
    actor: &Actor,
    Delete { path, reason, reuse }: Delete,
) -> Result<Status> {
    perform(app, actor, Operation::Delete, Scope::Path(&path), async {
        reason.as_deref().map(check_reason).transpose()?;
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            let changed = match versions::current(tx, &state).await? {
                Some((head, _)) => {
                    mark_deleted(tx, &actor, &state, head.resources != Some(0) && !reuse).await?;
                    true
                }
                // An import may hold a path to which nothing has come.
                None if state.head.is_none() => (reuse
                    && holds::lift(tx, &state, HoldKind::Importing).await?)
                    .then_some(true)
                    .ok_or_else(|| State::absent(&path))?,
                None => reuse && holds::lift(tx, &state, HoldKind::Deleted).await?,
            };
            if changed {
                import::forget(tx, &state).await?;
                let event =
                    NewEvent::new(&actor, Operation::Delete).path(&path).version(state.head);
                tx.record(event.with("reason", reason).with("reuse", reuse));
            }
            overview::describe(&app, tx, &actor, &path).await
        })
        .await
    })
    .await
}

/// With `guard`, the path cannot start empty.
pub async fn mark_deleted(
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    guard: bool,
) -> Result<()> {
    let path = &state.path;
    set_deleted(tx, state, Some(Time::now())).await?;
    if guard {
        holds::place(tx, actor, state, HoldKind::Deleted, guard_message(path)).await?;
    }
    workspaces::forget(tx, path).await
}

fn guard_message(path: &StatePath) -> String {
    format!(
        "{path} was deleted while it may still have tracked resources. `statekeep state undelete {path}` \
         brings it back; `statekeep state delete {path} --reuse` lets the path start empty"
    )
}

pub async fn undelete(
    app: &App,
    actor: &Actor,
    Undelete { path, reason }: Undelete,
) -> Result<Status> {
    perform(app, actor, Operation::Undelete, Scope::Path(&path), async {
        reason.as_deref().map(check_reason).transpose()?;
        change!(app.store, path, [app, actor, path], |tx| {
            let state = lock_with_versions(tx, &path).await?;
            if state.versions().is_empty() {
                let message = format!("retention has removed {path}; only a backup has it now");
                return Err(Error::conflict(Code::Removed, message));
            }
            if state.deleted_at.is_some() {
                retention::cancel(tx, &path).await?;
                set_deleted(tx, &state, None).await?;
                holds::lift(tx, &state, HoldKind::Deleted).await?;
                let event =
                    NewEvent::new(&actor, Operation::Undelete).path(&path).version(state.head);
                tx.record(event.with("reason", reason));
            }
            overview::describe(&app, tx, &actor, &path).await
        })
        .await
    })
    .await
}
