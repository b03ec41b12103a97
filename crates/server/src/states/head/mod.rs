//! Every change of a state's head. Each locks the state's row, checks locks, holds and serials,
//! and commits the version with its audit event.

mod decision;
mod delete;
mod edit;
mod import;
mod providers;
mod replace;
mod write;

use statekeep_api::{Saved, Time};
use statekeep_seal::Shelf;

pub use self::delete::{delete, mark_deleted, undelete};
pub use self::edit::apply_edit;
pub use self::import::{hold_for_import, import, import_status};
pub use self::replace::{accept, restore};
pub use self::write::{recover, write};
use super::State;
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::keys::content::{Place, Sealed};
use crate::policy::Operation;
use crate::store::{Transaction, columns, insert, sql};
use crate::{locks, plans, secrets};

/// No client counts this far. Were it to count as the highest, no restore could go above it.
const ABSURD_SERIAL: i64 = 1 << 62;

/// How a version came to be.
struct Origin {
    operation: Operation,
    name: &'static str,
    number: Option<i64>,
    lock: Option<statekeep_api::Lock>,
    reason: Option<String>,
    /// If not now.
    authored_at: Option<Time>,
}

/// `state` must be locked.
async fn append(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &State,
    sealed: Sealed,
    origin: Origin,
) -> Result<Saved> {
    let (path, number, now) = (&state.path, state.head.unwrap_or(0) + 1, Time::now());
    let header = sealed.header.clone();
    let filed = sealed.file(app, tx, Place { state, shelf: Shelf::Version, number }).await?;
    let row = columns! {
        path: path,
        version: number,
        serial: header.serial,
        lineage: &header.lineage,
        size: filed.size,
        resources: header.resources,
        encrypted: header.encrypted,
        client_version: &header.client_version,
        origin: origin.name,
        origin_number: origin.number,
        operation: origin.lock.as_ref().map(|lock| lock.operation.as_str()),
        reason: &origin.reason,
        author: &actor.name,
        principal: &actor.principal,
        provenance: &actor.provenance_on(path),
        authored_at: origin.authored_at.unwrap_or(now),
        stored_at: now,
        digest: &filed.digest,
        content_id: filed.content_id,
        wrapped_key: filed.wrapped_key,
    };
    insert("versions", row).execute(tx).await?;
    secrets::scan_soon(tx, path).await?;
    let how = match &actor.provenance.run_id {
        Some(run) => format!("in run {run}"),
        None => format!("({})", origin.name),
    };
    plans::void(tx, path, &format!("{} stored version {number} {how} at {now}", actor.name))
        .await?;
    if let Some(lock) = &origin.lock {
        locks::note_write(tx, lock).await?;
    }
    sql("UPDATE states SET head = $1, top_serial = $2, deleted_at = NULL WHERE path = $3")
        .bind(number)
        .bind(state.top_serial.max(Some(header.serial).filter(|serial| *serial < ABSURD_SERIAL)))
        .bind(path)
        .execute(tx)
        .await?;
    tx.record(
        NewEvent::new(actor, origin.operation)
            .path(path)
            .version(Some(number))
            .with("digest", filed.digest)
            .with("serial", header.serial)
            .with("lineage", header.lineage)
            .with("resources", header.resources)
            .with("origin", origin.name)
            .with("origin_number", origin.number)
            .with("lock_id", origin.lock.map(|lock| lock.id))
            .with("reason", origin.reason),
    );
    Ok(Saved { path: path.clone(), version: number, serial: header.serial, added: true })
}

/// Keeps a change that was previewed against one version from landing on another.
pub fn require_unmoved(state: &State, expected: Option<i64>) -> Result<()> {
    let head = state.head.unwrap_or(0);
    match expected.filter(|expected| *expected != head) {
        None => Ok(()),
        Some(expected) => {
            let message = format!(
                "{} went from version {expected} to {head} meanwhile; nothing was changed, so look and try again",
                state.path
            );
            Err(Error::conflict("moved", message))
        }
    }
}
