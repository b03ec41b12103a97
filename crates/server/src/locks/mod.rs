//! Locks. A lock belongs to its id and its principal together, since ids are public.

mod acquire;
mod end;
mod heartbeat;
pub mod planned;

use statekeep_api::{ALIVE_FOR, GlobQuery, Lock, LockPage, Paging, StatePath, Time};

pub use self::acquire::{Request, acquire};
pub use self::end::{break_lock, force_release, release};
pub use self::heartbeat::{heartbeat, note_write};
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::paging::{self, listed_by_path};
use crate::policy::Operation;
use crate::store::{Connection, FromRow, Row, sql};

impl FromRow for Lock {
    fn from_row(row: &Row) -> Result<Self> {
        let acquired_at: Time = row.get("acquired_at")?;
        let (heartbeat_at, written_at) = (row.get("heartbeat_at")?, row.get("written_at")?);
        let is_held = row.get::<Option<Time>>("ended_at")?.is_none();
        Ok(Self {
            path: row.get("path")?,
            id: row.get("id")?,
            holder: row.get("holder")?,
            principal: row.get("principal")?,
            provenance: row.get("provenance")?,
            source: row.get("source")?,
            session: row.get("session")?,
            who: row.get("who")?,
            operation: row.get("operation")?,
            client_version: row.get("client_version")?,
            last_activity: [heartbeat_at, written_at]
                .into_iter()
                .flatten()
                .fold(acquired_at, Time::max),
            alive: is_held
                && Option::is_some_and(heartbeat_at, |time: Time| {
                    time.age() < ALIVE_FOR && !time.is_ahead()
                }),
            acquired_at,
            heartbeat_at,
            written_at,
        })
    }
}

listed_by_path!(Lock);

pub async fn held(db: &mut Connection, path: &StatePath) -> Result<Option<Lock>> {
    sql("SELECT * FROM locks WHERE path = $1 AND ended_at IS NULL").bind(path).optional(db).await
}

async fn find(db: &mut Connection, path: &StatePath, id: &str) -> Result<Option<Lock>> {
    sql("SELECT * FROM locks WHERE path = $1 AND id = $2").bind(path).bind(id).optional(db).await
}

/// A run's lock is its credential's alone, or the applier could write under it unchecked.
pub fn is_own(lock: &Lock, actor: &Actor, id: &str) -> bool {
    lock.id == id
        && lock.principal == actor.principal
        && lock.provenance.run_id == actor.provenance.run_id
}

fn in_the_way(lock: Lock) -> Error {
    let Lock { path, id, .. } = &lock;
    let advice = match lock.alive {
        true => "Its run is alive, so wait for it".into(),
        false => format!(
            "Wait for that run; if it is dead, an operator frees the lock with \
             `statekeep lock break {path} --id {id} --reason …`"
        ),
    };
    let message = format!("{path} is locked: lock {id} is {}. {advice}", lock.holding());
    Error { lock: Some(Box::new(lock)), ..Error::new(Kind::Locked, "locked", message) }
}

/// For changes that no client's lock covers. The state's row must be locked.
pub async fn require_none(db: &mut Connection, path: &StatePath) -> Result<()> {
    held(db, path).await?.map_or(Ok(()), |lock| Err(in_the_way(lock)))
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
            .bind(Time::now().minus(app.duties.long_lock))
            .bind(Time::now().minus(4 * ALIVE_FOR));
        Ok(held.with("AND path > ?", after).push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListLocks, None, paging, query).await
}
