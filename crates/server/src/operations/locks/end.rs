//! The ways in which a lock ends: released, broken or expired.

use statekeep_api::words::tidy;
use statekeep_api::{BreakLock, BrokenLock, Code, HoldKind, Lock, StatePath};
use statekeep_db::{Transaction, change};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Actor, Intent, Operation, Scope};

use crate::app::App;
use crate::authorize::perform;
use crate::event::{NewEvent, SERVER};
use crate::locks::heartbeat::await_sign_of_life;
use crate::locks::{find, held, in_the_way, is_own, is_plan};
use crate::runs::lifecycle;
use crate::states::{LockedState, State, check_reason, holds};
use crate::{locks, plans};

/// Every end of a lock passes here.
async fn close(
    app: &App,
    tx: &mut Transaction,
    state: &LockedState,
    lock: &Lock,
    broken_by: Option<&str>,
    event: NewEvent,
) -> Result<()> {
    locks::mark_ended(tx, state, &lock.id, broken_by).await?;
    let event = event.path(&lock.path).with("lock_id", lock.id.as_str());
    let holder = broken_by.map(|_| lock.holder.as_str());
    tx.record(event.with("operation", lock.operation.as_str()).with("holder", holder));
    match &lock.provenance.run_id {
        Some(run) => lifecycle::end(app, tx, state, run).await,
        None => Ok(()),
    }
}

/// The lock to end, unless it has ended. An id that was never a lock here must not end another.
async fn named(
    tx: &mut Transaction,
    state: &LockedState,
    id: Option<&str>,
) -> Result<Option<Lock>> {
    let path = &state.path;
    match (held(tx, path).await?, id) {
        (Some(lock), Some(id)) if lock.id != id => match find(tx, path, id).await? {
            Some(_) => Ok(None),
            None => Err(in_the_way(lock)),
        },
        (lock, _) => Ok(lock),
    }
}

/// Ends the caller's own lock.
pub async fn release(app: &App, actor: &Actor, path: &StatePath, id: String) -> Result<()> {
    perform(app, actor, Operation::Unlock, Scope::Lock(path, &id), async {
        change!(app.store, path, [app, actor, path, id], |tx| {
            let Some(state) = State::lock(tx, &path).await? else { return Ok(()) };
            let Some(lock) = named(tx, &state, Some(&id)).await? else { return Ok(()) };
            if !is_own(&lock, &actor, &id) {
                return Err(in_the_way(lock));
            }
            close(&app, tx, &state, &lock, None, NewEvent::new(&actor, Operation::Unlock)).await
        })
        .await
    })
    .await
}

/// A plan changes nothing, so its lock may give way on time alone. No other lock does.
pub(super) async fn expire_if_idle(
    app: &App,
    tx: &mut Transaction,
    state: &LockedState,
    lock: &Lock,
) -> Result<bool> {
    let is_idle = !lock.alive && lock.last_activity.age() > app.policy.get().plan_lock_timeout;
    if is_plan(lock) && is_idle {
        close(app, tx, state, lock, Some(SERVER), NewEvent::by_server("lock.expire")).await?;
    }
    Ok(is_plan(lock) && is_idle)
}

async fn force(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    lock: &Lock,
    reason: &str,
    even_if_alive: bool,
) -> Result<()> {
    let Lock { path, id, holder, .. } = lock;
    if lock.alive && !even_if_alive {
        let message = format!(
            "the holder of lock {id} is alive and sending heartbeats; it is {}. Stop that run \
             first, or use `statekeep lock break` with --even-if-alive",
            lock.holding()
        );
        return Err(Error::new(Kind::Locked, Code::HolderAlive, message));
    }
    let event = NewEvent::new(actor, Operation::BreakLock).with("reason", reason);
    let event =
        event.with("alive", lock.alive).with("holder_run_url", lock.provenance.run_url.clone());
    close(app, tx, state, lock, Some(&actor.principal), event).await?;
    if Intent::of(&lock.operation) != Intent::Apply {
        return Ok(());
    }
    let broken =
        format!("the apply lock of {holder} was broken, so the state may lack what that apply did");
    let message = format!(
        "{path} needs a plan before the next apply: {broken}. Run a whole plan through `statekeep run` or `statekeep plan`, and read it. \
         After a plan without them, run `statekeep lock confirm-plan {path} --reason …`"
    );
    // No plan from before this break may count for it.
    holds::lift(tx, state, HoldKind::NeedsPlan).await?;
    holds::place(tx, actor, state, HoldKind::NeedsPlan, message).await?;
    plans::void(tx, state, &broken).await
}

/// A client's `force-unlock`. Terraform sends no id, so without one it ends whichever is held.
pub async fn force_release(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    id: Option<String>,
) -> Result<()> {
    perform(app, actor, Operation::BreakLock, Scope::Path(path), async {
        await_sign_of_life(app, path).await?;
        change!(app.store, path, [app, actor, path], |tx| {
            let Some(state) = State::lock(tx, &path).await? else { return Ok(()) };
            match named(tx, &state, id.as_deref()).await? {
                Some(lock) => force(&app, tx, &actor, &state, &lock, "force-unlock", false).await,
                None => Ok(()),
            }
        })
        .await
    })
    .await
}

pub async fn break_lock(app: &App, actor: &Actor, request: BreakLock) -> Result<BrokenLock> {
    let BreakLock { path, id, reason, even_if_alive } = request;
    perform(app, actor, Operation::BreakLock, Scope::Path(&path), async {
        check_reason(&reason)?;
        let id = tidy(&id);
        if !even_if_alive {
            await_sign_of_life(app, &path).await?;
        }
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock(tx, &path).await?;
            let (state, lock) = state.zip(find(tx, &path, &id).await?).ok_or_else(|| {
                let message = format!(
                    "{path} has had no lock {id}; `statekeep lock list {path}` shows the one held"
                );
                Error::conflict(Code::NoSuchLock, message)
            })?;
            let broken = held(tx, &path).await?.is_some_and(|held| held.id == id);
            if broken {
                force(&app, tx, &actor, &state, &lock, &reason, even_if_alive).await?;
            }
            let needs_plan =
                holds::on(tx, &path).await?.iter().any(|hold| hold.kind == HoldKind::NeedsPlan);
            Ok(BrokenLock { lock, broken, needs_plan })
        })
        .await
    })
    .await
}
