//! A follower's place in a numbered log. What it is handed stays the same until it is done with
//! it, so a retry after a crash sends the same batch again.

use statekeep_api::Time;
use statekeep_error::Result;

use crate::sql::{Connection, insert, sql};
use crate::transaction::Transaction;
use crate::{Store, change, columns, from_row};

pub struct Cursor {
    name: String,
    pub position: i64,
    batch_end: Option<i64>,
    batch_time: Option<Time>,
}

from_row!(Cursor { name, position, batch_end, batch_time });

pub struct Batch {
    name: String,
    pub after: i64,
    pub end: i64,
    pub time: Time,
}

impl Cursor {
    /// One that exists keeps its place.
    pub async fn create(tx: &mut Transaction, name: &str, position: i64) -> Result<()> {
        let row = columns! { name: name, position: position };
        insert("cursors", row).push("ON CONFLICT DO NOTHING").execute(tx).await.map(drop)
    }

    /// Removes those whose names begin with `kind:`.
    pub async fn remove_all(tx: &mut Transaction, kind: &'static str) -> Result<()> {
        let delete = sql("DELETE FROM cursors WHERE name LIKE $1").bind(format!("{kind}:%"));
        delete.execute(tx).await.map(drop)
    }

    pub async fn load(db: &mut Connection, name: &str) -> Result<Self> {
        sql("SELECT * FROM cursors WHERE name = $1").bind(name).one(db).await
    }

    pub async fn lock(tx: &mut Transaction, name: &str) -> Result<Self> {
        sql("SELECT * FROM cursors WHERE name = $1").bind(name).for_update(tx).one(tx).await
    }

    pub async fn advance(tx: &mut Transaction, name: &str, position: i64) -> Result<()> {
        let update = sql(
            "UPDATE cursors SET position = $1, batch_end = NULL, batch_time = NULL WHERE name = $2 AND position < $1",
        );
        update.bind(position).bind(name).execute(tx).await.map(drop)
    }

    /// The batch under way, or else up to `most` of the entries up to `last`.
    pub async fn next(store: &Store, name: String, last: i64, most: i64) -> Result<Option<Batch>> {
        if Self::load(&mut store.read().await?, &name).await?.position >= last {
            return Ok(None);
        }
        change!(store, name, [], |tx| {
            let Self { name, position, batch_end, batch_time } = Self::lock(tx, &name).await?;
            let end = batch_end.unwrap_or(last.min(position + most));
            let time = batch_time.unwrap_or_else(Time::now);
            if end <= position {
                return Ok(None);
            }
            let update = sql("UPDATE cursors SET batch_end = $1, batch_time = $2 WHERE name = $3");
            update.bind(end).bind(time).bind(&name).execute(tx).await?;
            Ok(Some(Batch { name, after: position, end, time }))
        })
        .await
    }
}

impl Batch {
    /// The same for every retry, so that a receiver can drop repeats.
    pub fn id(&self, prefix: &str) -> String {
        format!("{prefix}-{}-{}-{}", self.after + 1, self.end, self.time.micros())
    }

    pub async fn done(self, store: &Store) -> Result<()> {
        change!(store, self.name, [], |tx| Cursor::advance(tx, &self.name, self.end).await).await
    }
}
