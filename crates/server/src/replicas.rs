//! The servers that share a PostgreSQL database. Only a rotation needs to know them.

use std::time::{Duration, Instant};

use statekeep_api::Time;
use statekeep_db::{Connection, Single, change, columns, insert, sql};
use statekeep_error::Result;
use tokio::sync::Mutex;

use crate::app::App;

const BEAT: Duration = Duration::from_secs(5);
/// One that is silent for this long is taken to be gone.
const SILENCE: Duration = Duration::from_secs(20);
const SUBJECT: &str = "server:replicas";

pub struct Replica {
    id: String,
    name: String,
    said: Mutex<Option<(Instant, i64)>>,
}

impl Replica {
    pub fn new(url: &str) -> Result<Self> {
        let id = statekeep_seal::random_hex::<4>()?;
        Ok(Self { name: format!("replica {id} at {url}"), id, said: Mutex::default() })
    }

    /// Says that it is there and which keys it can open, when that is due or news.
    pub async fn beat(&self, app: &App) -> Result<()> {
        let mut said = self.said.lock().await;
        let newest = app.keys.store.newest_open();
        if app.store.is_sqlite()
            || said.is_some_and(|(when, key)| when.elapsed() < BEAT && key == newest)
        {
            return Ok(());
        }
        let row =
            columns! { id: &self.id, name: &self.name, store_key: newest, seen_at: Time::now() };
        change!(app.store, SUBJECT, [], |tx| {
            let again = "ON CONFLICT (id) DO UPDATE SET store_key = excluded.store_key, seen_at = excluded.seen_at";
            insert("replicas", row).push(again).execute(tx).await
        })
        .await?;
        *said = Some((Instant::now(), newest));
        Ok(())
    }

    /// Also clears away those that were killed.
    pub async fn leave(&self, app: &App) -> Result<()> {
        let delete = sql("DELETE FROM replicas WHERE id = $1 OR seen_at < $2");
        let delete = delete.bind(&self.id).bind(Time::now().minus(SILENCE));
        change!(app.store, SUBJECT, [], |tx| delete.execute(tx).await.map(drop)).await
    }
}

/// The live ones that would fail on what is sealed under this store key.
pub async fn without_key(db: &mut Connection, number: i64) -> Result<Vec<String>> {
    let query = sql(
        "SELECT name AS value FROM replicas WHERE store_key < $1 AND seen_at BETWEEN $2 AND $3 ORDER BY name",
    );
    let names =
        query.bind(number).bind(Time::now().minus(SILENCE)).bind(Time::horizon()).all(db).await?;
    Ok(names.into_iter().map(|Single(name)| name).collect())
}
