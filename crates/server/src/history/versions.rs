//! A state's versions.

use bytes::Bytes;
use statekeep_api::{Paging, StatePath, Time, Version, VersionPage};
use statekeep_db::{Connection, Transaction, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::OwnerKind;

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::{BlobOwner, BlobRef, Download, Sealed, destroy_versions};
use crate::paging;
use crate::paging::Listed;
use crate::states::{LockedState, State};

impl Listed for Version {
    fn cursor(&self) -> String {
        self.version.to_string()
    }
}

pub async fn find(
    db: &mut Connection,
    path: &StatePath,
    number: i64,
) -> Result<Option<(Version, BlobRef)>> {
    sql("SELECT * FROM versions WHERE path = $1 AND version = $2")
        .bind(path)
        .bind(number)
        .optional(db)
        .await
}

/// No client counts this far. Were it to count as the highest, no restore could go above it.
const ABSURD_SERIAL: i64 = 1 << 62;

/// How a version came to be.
pub struct Origin {
    pub operation: Operation,
    pub name: &'static str,
    /// Of the version or quarantined write that it was made from.
    pub number: Option<i64>,
    pub lock: Option<statekeep_api::Lock>,
    pub reason: Option<String>,
    /// If not now.
    pub authored_at: Option<Time>,
}

/// Stores the next version and makes it the head. Returns its number and its digest.
pub async fn push(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    sealed: Sealed,
    origin: &Origin,
) -> Result<(i64, String)> {
    let number = state.head.unwrap_or(0) + 1;
    let now = Time::now();
    let header = sealed.header.clone();
    let blob =
        sealed.insert(app, tx, BlobOwner { state, kind: OwnerKind::Version, number }).await?;
    let row = columns! {
        path: &state.path,
        version: number,
        serial: header.serial,
        lineage: &header.lineage,
        size: blob.size,
        resources: header.resources,
        encrypted: header.encrypted,
        client_version: &header.client_version,
        origin: origin.name,
        origin_number: origin.number,
        operation: origin.lock.as_ref().map(|lock| lock.operation.as_str()),
        reason: &origin.reason,
        author: &actor.name,
        principal: &actor.principal,
        provenance: &actor.provenance_on(&state.path),
        authored_at: origin.authored_at.unwrap_or(now),
        stored_at: now,
        digest: &blob.digest,
        content_id: blob.content_id,
        wrapped_key: blob.wrapped_key,
    };
    insert("versions", row).execute(tx).await?;
    let serial = Some(header.serial).filter(|serial| *serial < ABSURD_SERIAL);
    state.set_head(tx, number, state.top_serial.max(serial)).await?;
    super::scan_soon(app, tx, &state.path).await?;
    Ok((number, blob.digest))
}

pub async fn set_blob(
    tx: &mut Transaction,
    path: &StatePath,
    number: i64,
    blob: BlobRef,
) -> Result<()> {
    let update = blob.set_in(sql("UPDATE versions"), path);
    update.with("AND version = ?", Some(number)).execute(tx).await.map(drop)
}

pub async fn mark_purged(
    tx: &mut Transaction,
    path: &StatePath,
    number: i64,
    time: Time,
) -> Result<()> {
    let update = sql("UPDATE versions SET purged_at = $1 WHERE path = $2 AND version = $3");
    update.bind(time).bind(path).bind(number).execute(tx).await.map(drop)
}

/// Removes every version up to and including `through`, with its content.
pub async fn remove(tx: &mut Transaction, state: &LockedState, through: i64) -> Result<()> {
    destroy_versions(tx, &state.path, through).await?;
    let delete = sql("DELETE FROM versions WHERE path = $1 AND version <= $2");
    delete.bind(&state.path).bind(through).execute(tx).await?;
    state.set_first_version(tx, through + 1).await
}

/// A version that the state's row vouches for, so that its absence is damage and not "no state".
pub async fn require(
    db: &mut Connection,
    state: &State,
    number: i64,
) -> Result<(Version, BlobRef)> {
    let path = &state.path;
    let head = state.head.ok_or_else(|| State::absent(&state.path))?;
    if (1..state.first_version).contains(&number) {
        return Err(state.removed(number));
    }
    if !state.versions().contains(&number) {
        return Err(Error::not_found(format!(
            "{path} has no version {number}; its versions are {} to {head}",
            state.first_version
        )));
    }
    let missing =
        || BlobOwner { state, kind: OwnerKind::Version, number }.damaged("its record is missing");
    find(db, path, number).await?.ok_or_else(missing)
}

pub async fn current(db: &mut Connection, state: &State) -> Result<Option<(Version, BlobRef)>> {
    match state.current() {
        Some(number) => require(db, state, number).await.map(Some),
        None => Ok(None),
    }
}

pub async fn open(app: &App, state: &State, number: i64) -> Result<Bytes> {
    let (_, blob) = require(&mut app.store.read().await?, state, number).await?;
    BlobOwner { state, kind: OwnerKind::Version, number }.open(app, &blob).await
}

pub async fn download(app: &App, state: &State, number: i64) -> Result<Download> {
    let (_, blob) = require(&mut app.store.read().await?, state, number).await?;
    BlobOwner { state, kind: OwnerKind::Version, number }.download(app, &blob).await
}

/// Newest first.
pub async fn history(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    paging: Paging,
) -> Result<VersionPage> {
    perform(app, actor, Operation::History, Scope::Path(path), async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        state.head.ok_or_else(|| State::absent(path))?;
        let query = |before: Option<&str>| {
            let versions = sql("SELECT * FROM versions WHERE path = $1").bind(path);
            Ok(versions
                .with("AND version < ?", paging::number(before)?)
                .push("ORDER BY version DESC"))
        };
        paging::page(&app.store, paging, query, |_| true).await
    })
    .await
}
