//! The version of an upstream that a plan reads.

use statekeep_api::{Code, HoldKind, StatePath};
use statekeep_db::{Connection, Single, sql};
use statekeep_error::{Error, Kind, Result};

use crate::states::{State, holds};

/// The version that a read of the whole state, or of its outputs, would get; 0 if it would get none.
pub async fn served_version(db: &mut Connection, path: &StatePath, whole: bool) -> Result<i64> {
    let current = State::find(db, path).await?.as_ref().and_then(State::current).unwrap_or(0);
    match before_freeze(db, path).await {
        _ if whole || current == 0 => Ok(current),
        Err(error) if error.kind == Kind::Conflict => Ok(0),
        before => Ok(before?.unwrap_or(current)),
    }
}

/// Other stacks must not build on what a violating run has written.
pub async fn before_freeze(db: &mut Connection, path: &StatePath) -> Result<Option<i64>> {
    let holds = holds::on(db, path).await?;
    let Some(freeze) = holds.into_iter().find(|hold| hold.kind == HoldKind::Frozen) else {
        return Ok(None);
    };
    let base = sql("SELECT CASE WHEN has_base THEN runs.base_version END AS value FROM runs JOIN plans ON plans.id = plan_id
        WHERE runs.path = $1 AND froze ORDER BY started_at DESC LIMIT 1");
    match base.bind(path).optional(db).await? {
        Some(Single(Some(version))) => Ok(Some(version)),
        _ => Err(Error::conflict(Code::Held, freeze.message)),
    }
}
