//! Refused writes. When a write arrives the infrastructure has already changed, so it is kept.

use bytes::Bytes;
use statekeep_api::{
    Code, DiscardWrite, Paging, QuarantineFilter, QuarantinePage, QuarantinedWrite, StatePath, Time,
};
use statekeep_db::{Connection, Single, Transaction, change, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::OwnerKind;

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::{BlobOwner, BlobRef, Sealed};
use crate::event::NewEvent;
use crate::paging;
use crate::paging::{Listed, OnPath};
use crate::states::{LockedState, State, check_reason};

const PENDING: &str = "pending";
const ACCEPTED: &str = "accepted";
const DISCARDED: &str = "discarded";

impl OnPath for QuarantinedWrite {
    fn path(&self) -> &StatePath {
        &self.path
    }
}

impl Listed for QuarantinedWrite {
    fn cursor(&self) -> String {
        format!("{}:{}", self.path, self.id)
    }
}

pub async fn require(db: &mut Connection, path: &StatePath, id: i64) -> Result<QuarantinedWrite> {
    let query = sql("SELECT * FROM quarantine WHERE path = $1 AND id = $2").bind(path).bind(id);
    query.optional(db).await?.ok_or_else(|| {
        Error::not_found(format!(
            "{path} has no quarantined write {id}; see `statekeep quarantine list {path}`"
        ))
    })
}

async fn content_of(db: &mut Connection, path: &StatePath, id: i64) -> Result<BlobRef> {
    let query = sql("SELECT * FROM quarantine WHERE path = $1 AND id = $2 AND status = 'pending'");
    if let Some(blob) = query.bind(path).bind(id).optional(db).await? {
        return Ok(blob);
    }
    let status = require(db, path, id).await?.status;
    Err(Error::conflict(
        Code::Resolved,
        format!("quarantined write {id} of {path} was {status} already"),
    ))
}

pub async fn open(app: &App, state: &State, id: i64) -> Result<Bytes> {
    let blob = content_of(&mut app.store.read().await?, &state.path, id).await?;
    BlobOwner { state, kind: OwnerKind::Quarantined, number: id }.open(app, &blob).await
}

/// The pending write that has these very bytes.
pub async fn twin_of(
    app: &App,
    db: &mut Connection,
    state: &State,
    sealed: &Sealed,
) -> Result<Option<i64>> {
    let query = sql(
        "SELECT *, id AS value FROM quarantine WHERE path = $1 AND status = 'pending' AND serial = $2",
    );
    let alike: Vec<(BlobRef, Single<i64>)> =
        query.bind(&state.path).bind(sealed.header.serial).all(db).await?;
    for (blob, Single(number)) in alike {
        if sealed
            .is_same_as(app, BlobOwner { state, kind: OwnerKind::Quarantined, number }, &blob)
            .await?
        {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

/// 0 if the path has had none.
pub async fn last_id(db: &mut Connection, path: &StatePath) -> Result<i64> {
    let query = sql("SELECT coalesce(max(id), 0) AS value FROM quarantine WHERE path = $1");
    query.bind(path).one(db).await.map(|Single(id)| id)
}

pub async fn received_after(db: &mut Connection, path: &StatePath, time: Time) -> Result<Vec<i64>> {
    let query = sql("SELECT id AS value FROM quarantine WHERE path = $1 AND received_at > $2");
    Ok(query.bind(path).bind(time).all(db).await?.into_iter().map(|Single(id)| id).collect())
}

/// Keeps a refused write, once however often it is sent, and returns its id.
pub async fn keep(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    sealed: Sealed,
    refusal: &Error,
    lock_id: Option<&str>,
) -> Result<i64> {
    if let Some(id) = twin_of(app, tx, state, &sealed).await? {
        return Ok(id);
    }
    let id = last_id(tx, &state.path).await? + 1;
    let header = sealed.header.clone();
    let blob = sealed
        .insert(app, tx, BlobOwner { state, kind: OwnerKind::Quarantined, number: id })
        .await?;
    let row = columns! {
        path: &state.path,
        id: id,
        serial: header.serial,
        lineage: header.lineage,
        size: blob.size,
        resources: header.resources,
        encrypted: header.encrypted,
        cause: refusal.code.as_str(),
        message: &refusal.message,
        lock_id: lock_id,
        run_id: &actor.provenance.run_id,
        base_version: state.current(),
        author: &actor.name,
        principal: &actor.principal,
        provenance: &actor.provenance_on(&state.path),
        received_at: Time::now(),
        status: PENDING,
        digest: blob.digest,
        content_id: blob.content_id,
        wrapped_key: blob.wrapped_key,
    };
    insert("quarantine", row).execute(tx).await?;
    super::scan_soon(app, tx, &state.path).await?;
    Ok(id)
}

pub async fn set_blob(
    tx: &mut Transaction,
    path: &StatePath,
    id: i64,
    blob: BlobRef,
) -> Result<()> {
    let update = blob.set_in(sql("UPDATE quarantine"), path);
    update.with("AND id = ?", Some(id)).execute(tx).await.map(drop)
}

/// Destroys the write's content and key, and keeps its record: accepted as `version`, or discarded.
pub async fn resolve(
    tx: &mut Transaction,
    actor: &Actor,
    path: &StatePath,
    id: i64,
    version: Option<i64>,
) -> Result<()> {
    content_of(tx, path, id).await?.destroy(tx).await?;
    sql("UPDATE quarantine SET status = $1, version = $2, resolved_by = $3, resolved_at = $4,
                               content_id = NULL, wrapped_key = NULL
         WHERE path = $5 AND id = $6")
    .bind(if version.is_some() { ACCEPTED } else { DISCARDED })
    .bind(version)
    .bind(&actor.name)
    .bind(Time::now())
    .bind(path)
    .bind(id)
    .execute(tx)
    .await
    .map(drop)
}

pub async fn discard(app: &App, actor: &Actor, request: DiscardWrite) -> Result<QuarantinedWrite> {
    let DiscardWrite { path, id, reason } = request;
    perform(app, actor, Operation::DiscardQuarantined, Scope::Path(&path), async {
        check_reason(&reason)?;
        change!(app.store, path, [actor, path], |tx| {
            State::lock(tx, &path).await?;
            if require(tx, &path, id).await?.status != DISCARDED {
                resolve(tx, &actor, &path, id, None).await?;
                let event = NewEvent::new(&actor, Operation::DiscardQuarantined).path(&path);
                tx.record(event.with("quarantine_id", id).with("reason", reason));
            }
            require(tx, &path, id).await
        })
        .await
    })
    .await
}

pub async fn list(
    app: &App,
    actor: &Actor,
    filter: QuarantineFilter,
    paging: Paging,
) -> Result<QuarantinePage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        let (path, id) = paging::text_and_number(after)?;
        let writes =
            sql("SELECT * FROM quarantine WHERE (path, id) > ($1, $2)").bind(path).bind(id);
        let status = if filter.all { "" } else { "AND status = 'pending'" };
        Ok(paging::within(writes, glob).push(status).push("ORDER BY path, id"))
    };
    paging::page_of_paths(app, actor, Operation::ListQuarantine, glob, paging, query).await
}
