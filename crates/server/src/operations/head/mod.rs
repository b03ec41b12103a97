//! Every change of a state's head. Each locks the state's row, checks locks, holds and serials,
//! and commits the version with its audit event.

mod decision;
mod delete;
mod edit;
mod import;
mod providers;
mod replace;
mod write;

use statekeep_api::{Code, Saved, Time};
use statekeep_db::Transaction;
use statekeep_error::{Error, Result};
use statekeep_policy::Actor;

pub use self::delete::{delete, mark_deleted, undelete};
pub use self::edit::apply_edit;
pub use self::import::{hold_for_import, import, import_status};
pub use self::replace::{accept, restore};
pub use self::write::{recover, write};
use crate::app::App;
use crate::blobs::Sealed;
use crate::event::NewEvent;
use crate::history::versions;
use crate::history::versions::Origin;
use crate::states::{LockedState, State};
use crate::{locks, plans};

/// Adds a version, with all that follows from it.
async fn append(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    sealed: Sealed,
    origin: Origin,
) -> Result<Saved> {
    let path = &state.path;
    let header = sealed.header.clone();
    let (number, digest) = versions::push(app, tx, actor, state, sealed, &origin).await?;
    let how = match &actor.provenance.run_id {
        Some(run) => format!("in run {run}"),
        None => format!("({})", origin.name),
    };
    let cause = format!("{} stored version {number} {how} at {}", actor.name, Time::now());
    plans::void(tx, state, &cause).await?;
    if let Some(lock) = &origin.lock {
        locks::note_write(tx, lock).await?;
    }

    tx.record(
        NewEvent::new(actor, origin.operation)
            .path(path)
            .version(Some(number))
            .with("digest", digest)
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
            Err(Error::conflict(Code::Moved, message))
        }
    }
}
