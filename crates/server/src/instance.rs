//! The database's one row about itself.

use statekeep_api::Time;
use statekeep_db::{Connection, Single, Transaction, columns, insert, sql};
use statekeep_error::Result;

/// `None` before the first start.
pub async fn id(db: &mut Connection) -> Result<Option<String>> {
    Ok(sql("SELECT id AS value FROM store").optional(db).await?.map(|Single(id)| id))
}

pub async fn create(tx: &mut Transaction, id: &str) -> Result<()> {
    insert("store", columns! { id: id, created_at: Time::now() }).execute(tx).await.map(drop)
}

pub async fn note_clock(tx: &mut Transaction, now: Time) -> Result<()> {
    sql("UPDATE store SET clock_seen_at = $1").bind(now).execute(tx).await.map(drop)
}

pub async fn note_restore(tx: &mut Transaction) -> Result<()> {
    sql("UPDATE store SET restored_at = $1").bind(Time::now()).execute(tx).await.map(drop)
}
