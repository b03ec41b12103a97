//! What stands between a path and its callers, checked here for every read, lock and write.

use statekeep_api::{Hold, StatePath, Time};

use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::store::{Connection, Transaction, columns, from_row, insert, sql};

from_row!(Hold { kind, message, placed_by, placed_at });

/// On a deleted state that still tracked resources, which "no state" would have clients create again.
pub const DELETED: &str = "deleted";
/// While code that would create evicted resources again may still be about.
pub const EVICTING: &str = "evicting";
pub const FROZEN: &str = "frozen";
/// While the head is an old version of a history that is still coming in.
pub const IMPORTING: &str = "importing";
/// After a broken apply lock, until a plan has shown what that apply left.
pub const NEEDS_PLAN: &str = "needs-plan";

/// The operation of a lock from the cloud API, which cannot tell a plan from an apply. It counts as
/// an edit, since such a client could never lift a hold that waits for a plan.
pub const CLOUD_LOCK: &str = "cloud";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// Reading, or locking for a plan.
    Read,
    /// An apply, or anything that may be one.
    Apply,
    /// A change to the state alone, such as an import.
    Edit,
    /// `state rm`.
    Removal,
    /// An operator's restore or accept.
    Repair,
}

/// What lets a change onto a protected path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pass {
    None,
    Approved,
    /// It passes a freeze too.
    BrokenGlass,
}

impl Intent {
    /// What a lock's operation declares.
    pub fn of(operation: &str) -> Self {
        match operation {
            "OperationTypePlan" => Self::Read,
            "state-rm" => Self::Removal,
            CLOUD_LOCK => Self::Edit,
            // `import` and `console` declare an invalid operation.
            "OperationTypeInvalid" | "OperationTypeRefresh" | "taint" | "untaint" => Self::Edit,
            _ if operation.starts_with("state-") || operation.starts_with("migration ") => {
                Self::Edit
            }
            _ => Self::Apply,
        }
    }

    fn is_change(self) -> bool {
        matches!(self, Self::Apply | Self::Edit | Self::Removal)
    }

    fn is_barred_by(self, hold: &Hold, pass: Pass) -> bool {
        match hold.kind.as_str() {
            IMPORTING => self != Self::Repair,
            NEEDS_PLAN => self == Self::Apply,
            EVICTING => matches!(self, Self::Apply | Self::Edit),
            FROZEN => self.is_change() && pass != Pass::BrokenGlass,
            _ => self.is_change(),
        }
    }
}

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
        if hold.kind == DELETED {
            return Ok(Err(Error::new(Kind::Gone, DELETED, hold.message)));
        }
        if intent.is_barred_by(&hold, pass) {
            return Ok(Err(Error::new(Kind::Locked, "held", hold.message)));
        }
    }
    if intent.is_change() && pass == Pass::None && app.policy.get().protects(path) {
        return Ok(Err(protected(path, "")));
    }
    Ok(Ok(()))
}

/// `operation` is the lock's, and tells which stock command was tried.
pub fn protected(path: &StatePath, operation: &str) -> Error {
    let way = match operation {
        "state-rm" => {
            format!("Run `statekeep state edit {path} rm ADDRESS`, or plan with a `removed` block")
        }
        "state-mv" => {
            format!("Run `statekeep state edit {path} mv FROM TO`, or plan with a `moved` block")
        }
        "state-replace-provider" => {
            format!("Run `statekeep state edit {path} replace-provider FROM TO`")
        }
        "state-push" => {
            format!("Make the change with `statekeep state edit {path}` or `statekeep plan {path}`")
        }
        CLOUD_LOCK => format!(
            "`cloud` and `remote` cannot tell a plan from an apply, so give this root an empty `backend \"http\" {{}}` and run `statekeep plan {path}`"
        ),
        "taint" => format!("Run `statekeep plan {path} -- -replace=ADDRESS`"),
        "OperationTypeRefresh" => format!("Run `statekeep plan {path} -- -refresh-only`"),
        "OperationTypeInvalid" => {
            format!("To import, add an `import` block and run `statekeep plan {path}`")
        }
        _ => format!("Run `statekeep plan {path}`"),
    };
    let message = format!(
        "{path} is protected, so only an approved plan changes it. {way}; once that is approved, run \
         `statekeep apply ID`. In an emergency, an operator can use `statekeep break-glass`"
    );
    Error::new(Kind::Locked, "protected", message)
}

pub async fn place(
    tx: &mut Transaction,
    actor: &Actor,
    path: &StatePath,
    kind: &str,
    message: String,
) -> Result<()> {
    let row = columns! { path: path, kind: kind, message: message, placed_by: &actor.name, placed_at: Time::now() };
    insert("holds", row).push("ON CONFLICT DO NOTHING").execute(tx).await.map(drop)
}

/// Returns whether there was such a hold.
pub async fn lift(tx: &mut Transaction, path: &StatePath, kind: &str) -> Result<bool> {
    Ok(sql("DELETE FROM holds WHERE path = $1 AND kind = $2")
        .bind(path)
        .bind(kind)
        .execute(tx)
        .await?
        > 0)
}
