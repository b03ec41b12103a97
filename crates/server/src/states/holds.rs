//! What stands between a path and its callers, checked here for every read, lock and write.

use statekeep_api::{Code, Hold, HoldKind, StatePath, Time};
use statekeep_db::{Connection, Transaction, columns, insert, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::intent::protected;
use statekeep_policy::{Actor, Intent, Pass};

use super::LockedState;
use crate::app::App;

pub async fn on(db: &mut Connection, path: &StatePath) -> Result<Vec<Hold>> {
    sql("SELECT * FROM holds WHERE path = $1 ORDER BY kind").bind(path).all(db).await
}

/// The inner error is the refusal; the outer one is a fault.
pub async fn check(
    app: &App,
    db: &mut Connection,
    path: &StatePath,
    intent: Intent,
    pass: Pass,
) -> Result<Result<()>> {
    for hold in on(db, path).await? {
        if hold.kind == HoldKind::Deleted {
            return Ok(Err(Error::new(Kind::Gone, Code::Deleted, hold.message)));
        }
        if intent.is_barred_by(hold.kind, pass) {
            return Ok(Err(Error::new(Kind::Locked, Code::Held, hold.message)));
        }
    }
    if intent.is_change() && pass == Pass::None && app.policy.get().protects(path) {
        return Ok(Err(protected(path, "")));
    }
    Ok(Ok(()))
}

pub async fn place(
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    kind: HoldKind,
    message: String,
) -> Result<()> {
    let row = columns! { path: &state.path, kind: kind, message: message, placed_by: &actor.name, placed_at: Time::now() };
    insert("holds", row).push("ON CONFLICT DO NOTHING").execute(tx).await.map(drop)
}

/// Returns whether there was such a hold.
pub async fn lift(tx: &mut Transaction, state: &LockedState, kind: HoldKind) -> Result<bool> {
    let delete = sql("DELETE FROM holds WHERE path = $1 AND kind = $2");
    Ok(delete.bind(&state.path).bind(kind).execute(tx).await? > 0)
}
