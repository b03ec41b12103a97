//! Locks. A lock belongs to its id and its principal together, since ids are public.

use statekeep_api::{GlobQuery, Lock, LockPage, Paging, StatePath, Time};

use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::paging::{self, listed_by_path};
use crate::policy::{Operation, Scope, perform};
use crate::states::State;
use crate::states::holds::{self, Intent};
use crate::store::{Connection, Single, Transaction, change, columns, from_row, insert, sql};

from_row!(Lock {
    path,
    id,
    holder,
    principal,
    source,
    session,
    who,
    operation,
    client_version,
    acquired_at
});

listed_by_path!(Lock);

/// What the client says of itself. None of it is verified.
pub struct Request {
    pub id: String,
    pub operation: String,
    pub who: String,
    pub client_version: String,
}

pub async fn held(db: &mut Connection, path: &StatePath) -> Result<Option<Lock>> {
    sql("SELECT * FROM locks WHERE path = $1 AND ended_at IS NULL").bind(path).optional(db).await
}

pub fn is_own(lock: &Lock, actor: &Actor, id: &str) -> bool {
    lock.id == id && lock.principal == actor.principal
}

fn in_the_way(lock: Lock) -> Error {
    let message = format!(
        "{} is locked: lock {} is {}. Wait for that run; if it is dead, the client's \
         `force-unlock {}`, run like any other command but with the operate role, frees the lock",
        lock.path,
        lock.id,
        lock.holding(),
        lock.id
    );
    Error { lock: Some(Box::new(lock)), ..Error::new(Kind::Locked, "locked", message) }
}

/// For changes that no client's lock covers. The state's row must be locked.
pub async fn require_none(db: &mut Connection, path: &StatePath) -> Result<()> {
    held(db, path).await?.map_or(Ok(()), |lock| Err(in_the_way(lock)))
}

async fn was_used(db: &mut Connection, path: &StatePath, id: &str) -> Result<bool> {
    let query =
        sql("SELECT id AS value FROM locks WHERE path = $1 AND id = $2").bind(path).bind(id);
    Ok(query.optional::<Single<String>>(db).await?.is_some())
}

pub async fn acquire(app: &App, actor: &Actor, path: &StatePath, request: Request) -> Result<()> {
    let intent = Intent::of(&request.operation);
    let operation =
        if intent == Intent::Read { Operation::LockForPlan } else { Operation::LockForChange };
    perform(app, actor, operation, Scope::Path(path), async {
        change!(app.store, path, [app, actor, path], |tx| {
            State::lock_or_create(&app, tx, &path).await?;
            let current = held(tx, &path).await?;
            if current.as_ref().is_some_and(|lock| is_own(lock, &actor, &request.id)) {
                return Ok(());
            }
            holds::check(&app, tx, &path, intent).await??;
            if let Some(lock) = current {
                return Err(in_the_way(lock));
            }
            take(tx, &actor, &path, &request).await?;
            let event = NewEvent::new(&actor, operation).path(&path).with("lock_id", request.id);
            tx.record(event.with("operation", request.operation).with("who", request.who));
            Ok(())
        })
        .await
    })
    .await
}

async fn take(
    tx: &mut Transaction,
    actor: &Actor,
    path: &StatePath,
    request: &Request,
) -> Result<()> {
    let row = columns! {
        path: path,
        id: &request.id,
        holder: &actor.name,
        principal: &actor.principal,
        source: &actor.source,
        session: &actor.session,
        who: &request.who,
        operation: &request.operation,
        client_version: &request.client_version,
        acquired_at: Time::now(),
    };
    if insert("locks", row).push("ON CONFLICT DO NOTHING").execute(tx).await? == 0 {
        let message = format!(
            "lock {} has ended and cannot be taken again; run the command anew",
            request.id
        );
        return Err(Error::new(Kind::Locked, "lock_ended", message));
    }
    Ok(())
}

/// Ends the caller's own lock.
pub async fn release(app: &App, actor: &Actor, path: &StatePath, id: String) -> Result<()> {
    end(app, actor, path, Operation::Unlock, Some(id)).await
}

/// Ends anyone's lock. Terraform sends no id, so without one it ends whichever lock is held.
pub async fn force_release(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    id: Option<String>,
) -> Result<()> {
    end(app, actor, path, Operation::BreakLock, id).await
}

async fn end(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    operation: Operation,
    id: Option<String>,
) -> Result<()> {
    let forced = operation == Operation::BreakLock;
    perform(app, actor, operation, Scope::Path(path), async {
        change!(app.store, path, [actor, path], |tx| {
            if State::lock(tx, &path).await?.is_none() {
                return Ok(());
            }
            let Some(lock) = held(tx, &path).await? else { return Ok(()) };
            match id {
                Some(id) if id != lock.id && was_used(tx, &path, &id).await? => return Ok(()),
                Some(id) if id != lock.id => return Err(in_the_way(lock)),
                Some(id) if !forced && !is_own(&lock, &actor, &id) => return Err(in_the_way(lock)),
                _ => {}
            }
            sql("UPDATE locks SET ended_at = $1, broken_by = $2 WHERE path = $3 AND id = $4")
                .bind(Time::now())
                .bind(forced.then_some(actor.principal.as_str()))
                .bind(&path)
                .bind(&lock.id)
                .execute(tx)
                .await?;
            let mut event = NewEvent::new(&actor, operation).path(&path).with("lock_id", lock.id);
            if forced {
                event = event.with("reason", "force-unlock").with("holder", lock.holder);
            }
            tx.record(event.with("operation", lock.operation));
            Ok(())
        })
        .await
    })
    .await
}

pub async fn list(app: &App, actor: &Actor, filter: GlobQuery, paging: Paging) -> Result<LockPage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        let held = paging::within(sql("SELECT * FROM locks WHERE ended_at IS NULL"), glob);
        Ok(held.with("AND path > ?", after).push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListLocks, glob, paging, query).await
}
