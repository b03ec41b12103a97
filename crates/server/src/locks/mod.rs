//! Locks. A lock belongs to its id and its principal together, since ids are public.

pub mod heartbeat;
pub mod recent;
pub mod take;

use statekeep_api::{ALIVE_FOR, Code, GlobQuery, Lock, LockPage, Paging, StatePath, Time};
use statekeep_db::{Connection, Transaction, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Actor, Intent, Operation};

pub use self::heartbeat::note_write;
pub use self::take::Request;
use crate::app::App;
use crate::paging;
use crate::paging::listed_by_path;
use crate::states::LockedState;

listed_by_path!(Lock);

pub async fn held(db: &mut Connection, path: &StatePath) -> Result<Option<Lock>> {
    sql("SELECT * FROM locks WHERE path = $1 AND ended_at IS NULL").bind(path).optional(db).await
}

pub async fn find(db: &mut Connection, path: &StatePath, id: &str) -> Result<Option<Lock>> {
    sql("SELECT * FROM locks WHERE path = $1 AND id = $2").bind(path).bind(id).optional(db).await
}

/// A run's lock is its credential's alone, or the applier could write under it unchecked.
pub fn is_own(lock: &Lock, actor: &Actor, id: &str) -> bool {
    lock.id == id
        && lock.principal == actor.principal
        && lock.provenance.run_id == actor.provenance.run_id
}

pub fn in_the_way(lock: Lock) -> Error {
    let Lock { path, id, .. } = &lock;
    let advice = match lock.alive {
        true => "Its run is alive, so wait for it".into(),
        false => format!(
            "Wait for that run; if it is dead, an operator frees the lock with \
             `statekeep lock break {path} --id {id} --reason …`"
        ),
    };
    let message = format!("{path} is locked: lock {id} is {}. {advice}", lock.holding());
    Error { lock: Some(Box::new(lock)), ..Error::new(Kind::Locked, Code::Locked, message) }
}

/// For changes that no client's lock covers.
pub async fn require_none(db: &mut Connection, state: &LockedState) -> Result<()> {
    held(db, &state.path).await?.map_or(Ok(()), |lock| Err(in_the_way(lock)))
}

/// `broken_by` is `None` when the holder has released it.
pub async fn mark_ended(
    tx: &mut Transaction,
    state: &LockedState,
    id: &str,
    broken_by: Option<&str>,
) -> Result<()> {
    let update = sql("UPDATE locks SET ended_at = $1, broken_by = $2 WHERE path = $3 AND id = $4");
    update.bind(Time::now()).bind(broken_by).bind(&state.path).bind(id).execute(tx).await.map(drop)
}

/// The path's locks no longer extend the break-glass under which they were taken.
pub async fn detach_from_break_glass(tx: &mut Transaction, path: &StatePath) -> Result<()> {
    let update =
        sql("UPDATE locks SET break_glass = NULL WHERE path = $1 AND break_glass IS NOT NULL");
    update.bind(path).execute(tx).await.map(drop)
}

pub async fn list(app: &App, actor: &Actor, filter: GlobQuery, paging: Paging) -> Result<LockPage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        let held = paging::within(sql("SELECT * FROM locks WHERE ended_at IS NULL"), glob);
        Ok(held.with("AND path > ?", after).push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListLocks, glob, paging, query).await
}

/// The locks that are held for longer than `long_lock`, or whose heartbeats have stopped.
pub async fn stuck(app: &App, actor: &Actor, paging: Paging) -> Result<LockPage> {
    let query = |after: Option<&str>| {
        let held = sql(
            "SELECT * FROM locks WHERE ended_at IS NULL AND (acquired_at < $1 OR heartbeat_at < $2)",
        );
        let held = held
            .bind(Time::now().minus(app.background.long_lock))
            .bind(Time::now().minus(4 * ALIVE_FOR));
        Ok(held.with("AND path > ?", after).push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListLocks, None, paging, query).await
}

pub(super) fn is_plan(lock: &Lock) -> bool {
    Intent::of(&lock.operation) == Intent::Read && lock.written_at.is_none()
}
