//! Sealed archives of the whole database.

pub mod archive;
pub mod create;
mod rollback;
pub mod schedule;

use statekeep_api::{Backup, BackupPage, Paging, Time};
use statekeep_db::{Connection, Transaction, columns, insert, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

pub use self::archive::Archive;
pub(crate) use self::create::{confirm, download, store};
pub use self::rollback::Rollback;
pub(crate) use self::schedule::take_if_due;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::paging;
use crate::paging::Listed;

pub const SUBJECT: &str = "server:backups";
const LONGEST_BACKUP: std::time::Duration = std::time::Duration::from_secs(24 * 3600);

impl Listed for Backup {
    fn cursor(&self) -> String {
        format!("{}:{}", self.id, self.created_at.micros())
    }
}

/// With no actor, the schedule acts.
pub fn event(actor: Option<&Actor>, operation: Operation) -> NewEvent {
    actor.map_or_else(
        || NewEvent::by_server(operation.rule().action),
        |actor| NewEvent::new(actor, operation),
    )
}

/// Adds the record, or what is newly known of it. A place that the server manages stays.
pub async fn remember(tx: &mut Transaction, backup: &Backup) -> Result<Backup> {
    let row = columns! {
        id: &backup.id,
        root_keys: serde_json::to_string(&backup.root_keys)?,
        audit_seq: backup.audit_seq,
        made_by: &backup.made_by,
        created_at: backup.created_at,
        location: &backup.location,
        size: backup.size,
        managed: backup.managed,
        verified_by: &backup.verified_by,
        verified_at: backup.verified_at,
        failed_rehearsal: backup.failed_rehearsal,
    };
    let merge = "ON CONFLICT (id) DO UPDATE SET
        location = coalesce(backups.location, excluded.location),
        size = coalesce(backups.size, excluded.size),
        managed = backups.managed OR excluded.managed,
        verified_by = excluded.verified_by, verified_at = excluded.verified_at,
        failed_rehearsal = excluded.failed_rehearsal RETURNING *";
    insert("backups", row).push(merge).one(tx).await
}

/// Those known to have been stored whole, newest first.
pub(crate) async fn kept(db: &mut Connection) -> Result<Vec<Backup>> {
    // By their place in the audit log, which a wrong clock cannot change.
    sql("SELECT * FROM backups WHERE location IS NOT NULL ORDER BY audit_seq DESC, created_at DESC")
        .all(db)
        .await
}

/// Those that may be under way still, or stored with no word of it.
pub(crate) async fn unconfirmed(db: &mut Connection) -> Result<Vec<Backup>> {
    let query = sql(
        "SELECT * FROM backups WHERE location IS NULL AND created_at > $1 ORDER BY created_at DESC",
    );
    query.bind(Time::now().minus(LONGEST_BACKUP)).all(db).await
}

pub(crate) async fn list(app: &App, actor: &Actor, paging: Paging) -> Result<BackupPage> {
    let query = |after: Option<&str>| {
        paging::newest_first(
            sql("SELECT * FROM backups WHERE location IS NOT NULL"),
            "created_at",
            after,
        )
    };
    let page = paging::page(&app.store, paging, query, |_| true);
    perform(app, actor, Operation::ListBackups, Scope::Everywhere, page).await
}
