//! Finding versions.

use bytes::Bytes;
use statekeep_api::{Paging, StatePath, Version, VersionPage};
use statekeep_seal::Shelf;

use super::State;
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::keys::content::{Download, Filed, Place};
use crate::paging::{self, Listed};
use crate::policy::{Operation, Scope, perform};
use crate::store::{Connection, from_row, sql};

from_row!(Version {
    version,
    serial,
    lineage,
    size,
    resources,
    encrypted,
    client_version,
    origin,
    origin_number,
    operation,
    reason,
    author,
    principal,
    provenance,
    authored_at,
    stored_at,
    purged_at,
    digest,
});

impl Listed for Version {
    fn cursor(&self) -> String {
        self.version.to_string()
    }
}

pub async fn find(
    db: &mut Connection,
    path: &StatePath,
    number: i64,
) -> Result<Option<(Version, Filed)>> {
    sql("SELECT * FROM versions WHERE path = $1 AND version = $2")
        .bind(path)
        .bind(number)
        .optional(db)
        .await
}

pub fn removed(state: &State, number: i64) -> Error {
    Error::not_found(format!(
        "retention has removed version {number} of {}; a backup may have it",
        state.path
    ))
}

/// A version that the state's row vouches for, so that its absence is damage and not "no state".
pub async fn require(db: &mut Connection, state: &State, number: i64) -> Result<(Version, Filed)> {
    let (path, head) = (&state.path, state.head.ok_or_else(|| State::absent(&state.path))?);
    if (1..state.first_version).contains(&number) {
        return Err(removed(state, number));
    }
    if !state.versions().contains(&number) {
        return Err(Error::not_found(format!(
            "{path} has no version {number}; its versions are {} to {head}",
            state.first_version
        )));
    }
    let missing =
        || Place { state, shelf: Shelf::Version, number }.damaged("its record is missing");
    find(db, path, number).await?.ok_or_else(missing)
}

pub async fn current(db: &mut Connection, state: &State) -> Result<Option<(Version, Filed)>> {
    match state.current() {
        Some(number) => require(db, state, number).await.map(Some),
        None => Ok(None),
    }
}

pub async fn open(app: &App, state: &State, number: i64) -> Result<Bytes> {
    let (_, filed) = require(&mut app.store.read().await?, state, number).await?;
    Place { state, shelf: Shelf::Version, number }.open(app, &filed).await
}

pub async fn download(app: &App, state: &State, number: i64) -> Result<Download> {
    let (_, filed) = require(&mut app.store.read().await?, state, number).await?;
    Place { state, shelf: Shelf::Version, number }.download(app, &filed).await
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
