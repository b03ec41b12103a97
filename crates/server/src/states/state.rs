//! A state's row. Locking it is what orders all changes to one path.

use std::ops::RangeInclusive;

use statekeep_api::{StatePath, Time};
use statekeep_seal::StateKey;

use crate::app::App;
use crate::error::{Error, Result};
use crate::keys::Wrapped;
use crate::store::{Connection, FromRow, Row, Sql, Transaction, columns, insert, sql};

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

    pub async fn find(db: &mut Connection, path: &StatePath) -> Result<Option<Self>> {
        select(path).optional(db).await
    }

    pub async fn require(db: &mut Connection, path: &StatePath) -> Result<Self> {
        Self::find(db, path).await?.ok_or_else(|| Self::absent(path))
    }

    pub async fn lock(tx: &mut Transaction, path: &StatePath) -> Result<Option<Self>> {
        select(path).for_update(tx).optional(tx).await
    }

    pub async fn lock_or_create(app: &App, tx: &mut Transaction, path: &StatePath) -> Result<Self> {
        if let Some(state) = Self::lock(tx, path).await? {
            return Ok(state);
        }
        let key = Wrapped::state_key(app, tx, &StateKey::generate()?, path).await?;
        let row = columns! { path: path, store_key: key.store_key, wrapped_key: key.bytes, created_at: Time::now() };
        // Another replica may have just made it, with its own key.
        insert("states", row).push("ON CONFLICT DO NOTHING").execute(tx).await?;
        select(path).for_update(tx).one(tx).await
    }
}
