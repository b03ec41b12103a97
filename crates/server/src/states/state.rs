//! A state's row. Locking it is what orders all changes to one path.

use std::ops::{Deref, RangeInclusive};

use statekeep_api::{StatePath, Time};
use statekeep_db::{Connection, FromRow, Row, Sql, Transaction, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_seal::StateKey;

use crate::app::App;
use crate::keys::Wrapped;

pub struct State {
    pub path: StatePath,
    pub key: Wrapped,
    /// The latest version; `None` while the path has only been locked or quarantined to.
    pub head: Option<i64>,
    /// The oldest that retention has left; above `head` once it has removed a deleted state.
    pub first_version: i64,
    pub top_serial: Option<i64>,
    pub deleted_at: Option<Time>,
    /// The versions from this one on were scanned when less was known of what to mask.
    pub rescan_from: Option<i64>,
}

impl FromRow for State {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self {
            path: row.get("path")?,
            key: Wrapped::from_row(row)?,
            head: row.get("head")?,
            first_version: row.get("first_version")?,
            top_serial: row.get("top_serial")?,
            deleted_at: row.get("deleted_at")?,
            rescan_from: row.get("rescan_from")?,
        })
    }
}

/// A state whose row the current transaction has locked. Whatever changes a path takes one.
pub struct LockedState(State);

impl Deref for LockedState {
    type Target = State;

    fn deref(&self) -> &State {
        &self.0
    }
}

/// Each of these changes the row, and leaves this copy of it as it was read.
impl LockedState {
    /// `statement` has its values, and lacks only its `WHERE`.
    async fn update(&self, tx: &mut Transaction, statement: Sql) -> Result<()> {
        statement.with("WHERE path = ?", Some(&self.path)).execute(tx).await.map(drop)
    }

    pub async fn set_head(
        &self,
        tx: &mut Transaction,
        head: i64,
        top_serial: Option<i64>,
    ) -> Result<()> {
        let update = sql("UPDATE states SET head = $1, top_serial = $2, deleted_at = NULL");
        self.update(tx, update.bind(head).bind(top_serial)).await
    }

    pub async fn set_first_version(&self, tx: &mut Transaction, number: i64) -> Result<()> {
        self.update(tx, sql("UPDATE states SET first_version = $1").bind(number)).await
    }

    pub async fn set_deleted(&self, tx: &mut Transaction, time: Option<Time>) -> Result<()> {
        self.update(tx, sql("UPDATE states SET deleted_at = $1").bind(time)).await
    }

    pub async fn set_key(&self, tx: &mut Transaction, key: Wrapped) -> Result<()> {
        let update = sql("UPDATE states SET store_key = $1, wrapped_key = $2");
        self.update(tx, update.bind(key.store_key).bind(key.bytes)).await
    }

    pub async fn set_live_secrets(&self, tx: &mut Transaction, count: i64) -> Result<()> {
        self.update(tx, sql("UPDATE states SET live_secrets = $1").bind(count)).await
    }

    /// A scan has found a secret, or something that it could not read.
    pub async fn note_findings(&self, tx: &mut Transaction, has_unscanned: bool) -> Result<()> {
        let update =
            sql("UPDATE states SET has_findings = TRUE, has_unscanned = has_unscanned OR $1");
        self.update(tx, update.bind(has_unscanned)).await
    }

    /// Has the current version scanned again.
    pub async fn request_rescan(&self, tx: &mut Transaction) -> Result<()> {
        self.update(tx, sql("UPDATE states SET rescan_from = coalesce(rescan_from, head)")).await
    }

    pub async fn note_rescan(&self, tx: &mut Transaction, number: i64) -> Result<()> {
        if self.rescan_from.is_none_or(|first| first > number) {
            return Ok(());
        }
        let next = Some(number + 1).filter(|_| self.head > Some(number));
        self.update(tx, sql("UPDATE states SET rescan_from = $1").bind(next)).await
    }
}

fn select(path: &StatePath) -> Sql {
    sql("SELECT * FROM states WHERE path = $1").bind(path)
}

impl State {
    /// The version that clients get.
    pub fn current(&self) -> Option<i64> {
        self.head.filter(|_| self.deleted_at.is_none())
    }

    pub fn versions(&self) -> RangeInclusive<i64> {
        self.first_version..=self.head.unwrap_or(0)
    }

    pub async fn open_key(&self, app: &App) -> Result<StateKey> {
        let store_key = app.keys.store.get(&app.store, self.key.store_key).await?;
        let opened = StateKey::open(&store_key, &self.key.bytes, self.path.as_str());
        opened.map_err(|cause| Error::damaged(format!("the key of {}", self.path), cause))
    }

    pub fn absent(path: &StatePath) -> Error {
        Error::not_found(format!("there is no state at {path}; see `statekeep state list`"))
    }

    pub fn removed(&self, number: i64) -> Error {
        Error::not_found(format!(
            "retention has removed version {number} of {}; a backup may have it",
            self.path
        ))
    }

    pub async fn find(db: &mut Connection, path: &StatePath) -> Result<Option<Self>> {
        select(path).optional(db).await
    }

    pub async fn require(db: &mut Connection, path: &StatePath) -> Result<Self> {
        Self::find(db, path).await?.ok_or_else(|| Self::absent(path))
    }

    pub async fn lock(tx: &mut Transaction, path: &StatePath) -> Result<Option<LockedState>> {
        Ok(select(path).for_update(tx).optional(tx).await?.map(LockedState))
    }

    pub async fn lock_existing(tx: &mut Transaction, path: &StatePath) -> Result<LockedState> {
        Self::lock(tx, path).await?.ok_or_else(|| Self::absent(path))
    }

    pub async fn lock_or_create(
        app: &App,
        tx: &mut Transaction,
        path: &StatePath,
    ) -> Result<LockedState> {
        if let Some(state) = Self::lock(tx, path).await? {
            return Ok(state);
        }
        let key =
            Wrapped::state_key(&app.keys, &app.store, tx, &StateKey::generate()?, path).await?;
        let row = columns! { path: path, store_key: key.store_key, wrapped_key: key.bytes, created_at: Time::now() };
        // Another replica may have just made it, with its own key.
        insert("states", row).push("ON CONFLICT DO NOTHING").execute(tx).await?;
        select(path).for_update(tx).one(tx).await.map(LockedState)
    }
}
