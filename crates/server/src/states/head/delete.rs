//! Soft deletion. Every version stays, until retention removes it.

use statekeep_api::{Delete, StatePath, Status, Time, Undelete};

use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::policy::{Operation, Scope, perform};
use crate::states::{State, check_reason, holds, overview, retention, versions, workspaces};
use crate::store::{Transaction, change, sql};
use crate::{locks, plans};

async fn lock_existing(tx: &mut Transaction, path: &StatePath) -> Result<State> {
    State::lock(tx, path)
        .await?
        .filter(|state| state.head.is_some())
        .ok_or_else(|| State::absent(path))
}

async fn set_deleted(tx: &mut Transaction, path: &StatePath, time: Option<Time>) -> Result<()> {
    locks::require_none(tx, path).await?;
    plans::void(
        tx,
        path,
        if time.is_some() { "the state was deleted" } else { "the state was undeleted" },
    )
    .await?;
    sql("UPDATE states SET deleted_at = $1 WHERE path = $2")
        .bind(time)
        .bind(path)
        .execute(tx)
        .await
        .map(drop)
}

pub async fn delete(
    app: &App,
    actor: &Actor,
    Delete { path, reason, reuse }: Delete,
) -> Result<Status> {
    perform(app, actor, Operation::Delete, Scope::Path(&path), async {
        reason.as_deref().map(check_reason).transpose()?;
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock(tx, &path).await?.ok_or_else(|| State::absent(&path))?;
            let changed = match versions::current(tx, &state).await? {
                Some((head, _)) => {
                    mark_deleted(tx, &actor, &path, head.resources != Some(0) && !reuse).await?;
                    true
                }
                // An import may hold a path to which nothing has come.
                None if state.head.is_none() => (reuse
                    && holds::lift(tx, &path, holds::IMPORTING).await?)
                    .then_some(true)
                    .ok_or_else(|| State::absent(&path))?,
                None => reuse && holds::lift(tx, &path, holds::DELETED).await?,
            };
            if changed {
                super::import::forget(tx, &path).await?;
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

/// The state's row must be locked. With `guard`, the path cannot start empty.
pub async fn mark_deleted(
    tx: &mut Transaction,
    actor: &Actor,
    path: &StatePath,
    guard: bool,
) -> Result<()> {
    set_deleted(tx, path, Some(Time::now())).await?;
    if guard {
        holds::place(tx, actor, path, holds::DELETED, guard_message(path)).await?;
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
            let state = lock_existing(tx, &path).await?;
            if state.versions().is_empty() {
                let message = format!("retention has removed {path}; only a backup has it now");
                return Err(Error::conflict("removed", message));
            }
            if state.deleted_at.is_some() {
                retention::cancel(tx, &path).await?;
                set_deleted(tx, &path, None).await?;
                holds::lift(tx, &path, holds::DELETED).await?;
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
