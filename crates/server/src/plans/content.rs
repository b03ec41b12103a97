//! A plan's file. It is as secret as a state, so it is kept only while it can still be applied.

use std::time::Duration;

use bytes::Bytes;
use statekeep_api::{PlanStatus, StatePath, Time};
use statekeep_seal::Shelf;

use super::{Record, apply_operation, require, require_ready};
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::keys::content::Place;
use crate::policy::{Operation, Scope, perform};
use crate::states::State;
use crate::store::{Connection, Transaction, change, sql};

/// How soon to look again at a plan that is past its time, but being applied.
const WHILE_APPLYING: Duration = Duration::from_secs(600);

/// The path's plans whose files are kept.
pub async fn stored(db: &mut Connection, path: &StatePath) -> Result<Vec<Record>> {
    Record::select().with("AND path = ? AND content_id IS NOT NULL", Some(path)).all(db).await
}

pub async fn open(app: &App, record: &Record) -> Result<Bytes> {
    let mut db = app.store.read().await?;
    let state = State::require(&mut db, &record.path).await?;
    let place = Place { state: &state, shelf: Shelf::Plan, number: record.number };
    let filed = place.find(&mut db).await?;
    drop(db);
    let gone = || {
        Error::conflict("stale", format!("plan {} is no longer stored; make a new one", record.id))
    };
    place.open(app, &filed.ok_or_else(gone)?).await
}

pub async fn download(app: &App, actor: &Actor, id: &str) -> Result<Bytes> {
    let record = require(app, actor, Operation::ApplyUnprotected, id).await?;
    perform(app, actor, apply_operation(app, &record.path), Scope::Path(&record.path), async {
        let mut db = app.store.read().await?;
        let plan = record.describe_to(app, &mut db, actor).await?;
        require_ready(app, &mut db, actor, &plan).await?;
        drop(db);
        let content = open(app, &record).await?;
        // It holds the version that it was made against, secrets and all.
        let version = Some(record.base_version).filter(|version| *version > 0);
        let event =
            NewEvent::new(actor, Operation::DownloadPlan).path(&record.path).version(version);
        audit::record(app, event.with("plan_id", id)).await?;
        Ok(content)
    })
    .await
}

/// Destroys the file, its key, and the values in its review.
pub async fn discard(tx: &mut Transaction, record: &Record) -> Result<()> {
    sql("DELETE FROM chunks WHERE content_id = $1").bind(&record.content_id).execute(tx).await?;
    let update =
        sql("UPDATE plans SET content_id = NULL, wrapped_key = NULL, details = NULL WHERE id = $1");
    update.bind(&record.id).execute(tx).await.map(drop)
}

pub(super) async fn close(
    tx: &mut Transaction,
    record: &Record,
    status: PlanStatus,
    note: Option<&str>,
) -> Result<()> {
    if record.status == PlanStatus::Pending {
        record.set_status(tx, status, note.map(String::from)).await?;
        let event =
            NewEvent::by_server("plan.void").path(&record.path).with("plan_id", record.id.as_str());
        // Whoever may read this path's events need have no role on its upstream.
        let reason = note.map(super::reads::without_upstream);
        tx.record(event.with("status", status.to_string()).with("reason", reason));
    }
    discard(tx, record).await
}

/// Makes every open plan of the path stale. `cause` completes "plan … is stale:". The state's row
/// must be locked.
pub async fn void(tx: &mut Transaction, path: &StatePath, cause: &str) -> Result<()> {
    for record in stored(tx, path).await?.iter().filter(|it| it.status != PlanStatus::Applying) {
        close(tx, record, PlanStatus::Stale, Some(cause)).await?;
    }
    Ok(())
}

/// Deletes the files that are past their time, and returns how long until the next is.
pub async fn expire(app: &App, path: &StatePath) -> Result<Option<Duration>> {
    change!(app.store, path, [path], |tx| {
        State::lock(tx, &path).await?;
        let mut waits = Vec::new();
        for record in stored(tx, &path).await? {
            if record.expires_at > Time::now() {
                waits.push(record.expires_at.remaining());
            } else if record.status == PlanStatus::Applying {
                waits.push(WHILE_APPLYING);
            } else {
                close(tx, &record, PlanStatus::Expired, None).await?;
            }
        }
        Ok(waits.into_iter().min())
    })
    .await
}
