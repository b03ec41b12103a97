//! A plan's file. It is as secret as a state, so it is kept only while it can still be applied.

use std::time::Duration;

use bytes::Bytes;
use statekeep_api::{Code, PlanStatus, StatePath, Time};
use statekeep_db::{Connection, Transaction, change, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::lifecycle::PlanEvent;
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::OwnerKind;

use super::{Record, apply_operation, reads, require, require_ready};
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::{BlobOwner, BlobRef, destroy};
use crate::event::NewEvent;
use crate::states::{LockedState, State};

/// How soon to look again at a plan that is past its time, but being applied.
const WHILE_APPLYING: Duration = Duration::from_secs(600);

/// The path's plans whose files are kept.
pub async fn stored(db: &mut Connection, path: &StatePath) -> Result<Vec<Record>> {
    Record::select().with("AND path = ? AND content_id IS NOT NULL", Some(path)).all(db).await
}

pub async fn open(app: &App, record: &Record) -> Result<Bytes> {
    let mut db = app.store.read().await?;
    let state = State::require(&mut db, &record.path).await?;
    let owner = BlobOwner { state: &state, kind: OwnerKind::Plan, number: record.number };
    let blob = owner.find(&mut db).await?;
    drop(db);
    let gone = || {
        Error::conflict(
            Code::Stale,
            format!("plan {} is no longer stored; make a new one", record.id),
        )
    };
    owner.open(app, &blob.ok_or_else(gone)?).await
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
        app.store.record(event.with("plan_id", id)).await?;
        Ok(content)
    })
    .await
}

pub async fn set_blob(
    tx: &mut Transaction,
    path: &StatePath,
    number: i64,
    blob: BlobRef,
) -> Result<()> {
    let update = blob.set_in(sql("UPDATE plans"), path);
    update.with("AND number = ?", Some(number)).execute(tx).await.map(drop)
}

/// Destroys the file, its key, and the values in its review.
pub async fn discard(tx: &mut Transaction, record: &Record) -> Result<()> {
    if let Some(id) = &record.content_id {
        destroy(tx, id).await?;
    }
    let update =
        sql("UPDATE plans SET content_id = NULL, wrapped_key = NULL, details = NULL WHERE id = $1");
    update.bind(&record.id).execute(tx).await.map(drop)
}

pub(super) async fn close(
    tx: &mut Transaction,
    state: &LockedState,
    record: &Record,
    event: PlanEvent,
    note: Option<&str>,
) -> Result<()> {
    if let Some(status) = record.advance(tx, state, event, |_| note.map(String::from)).await? {
        let event =
            NewEvent::by_server("plan.void").path(&record.path).with("plan_id", record.id.as_str());
        // Whoever may read this path's events need have no role on its upstream.
        let reason = note.map(reads::without_upstream);
        tx.record(event.with("status", status.to_string()).with("reason", reason));
    }
    discard(tx, record).await
}

/// Makes every open plan of the path stale. `cause` completes "plan … is stale:".
pub async fn void(tx: &mut Transaction, state: &LockedState, cause: &str) -> Result<()> {
    for record in
        stored(tx, &state.path).await?.iter().filter(|it| it.status != PlanStatus::Applying)
    {
        close(tx, state, record, PlanEvent::Voided, Some(cause)).await?;
    }
    Ok(())
}

/// Deletes the files that are past their time, and returns how long until the next is.
pub async fn expire(app: &App, path: &StatePath) -> Result<Option<Duration>> {
    change!(app.store, path, [path], |tx| {
        let state = State::lock_existing(tx, &path).await?;
        let mut waits = Vec::new();
        for record in stored(tx, &path).await? {
            if record.expires_at > Time::now() {
                waits.push(record.expires_at.remaining());
            } else if record.status == PlanStatus::Applying {
                waits.push(WHILE_APPLYING);
            } else {
                close(tx, &state, &record, PlanEvent::Expired, None).await?;
            }
        }
        Ok(waits.into_iter().min())
    })
    .await
}
