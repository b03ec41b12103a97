//! Leaving no trace of overwritten keys in the database's own files.

use statekeep_error::{Error, Result};

use crate::sql::{Connection, sql};
use crate::{Store, from_row, pool};

/// `secure_delete` zeroes what is freed, but not the stale copy that a page can keep of a row that
/// moved. Emptying a table frees every page of it.
const REBUILD_KEY_TABLES: &str = "
    PRAGMA foreign_keys = OFF;
    BEGIN IMMEDIATE;
    CREATE TEMP TABLE kept_states AS SELECT * FROM states;
    CREATE TEMP TABLE kept_versions AS SELECT * FROM versions;
    CREATE TEMP TABLE kept_quarantine AS SELECT * FROM quarantine;
    DELETE FROM states; DELETE FROM versions; DELETE FROM quarantine;
    INSERT INTO states SELECT * FROM kept_states;
    INSERT INTO versions SELECT * FROM kept_versions;
    INSERT INTO quarantine SELECT * FROM kept_quarantine;
    COMMIT";

struct Checkpoint {
    busy: i64,
}

from_row!(Checkpoint { busy });

impl Store {
    /// On PostgreSQL this only lets the space be reused; its WAL and replicas are out of reach.
    pub async fn scrub_keys(&self) -> Result<()> {
        if !self.is_sqlite() {
            return self.read().await?.script("VACUUM states, versions, quarantine").await;
        }
        // The writer's own connection, so that changes wait their turn. It is closed afterwards,
        // which drops the copies and the setting, and rolls back after a failure.
        let mut db = self.writers.acquire().await?;
        if let Connection::Sqlite(db) = &mut db {
            db.closes_on_drop = true;
        }
        db.script(REBUILD_KEY_TABLES).await?;
        // It waits for readers; one that stays in the way shows as `busy`, not as an error.
        match sql("PRAGMA wal_checkpoint(TRUNCATE)").one(&mut db).await? {
            Checkpoint { busy: 0 } => Ok(()),
            _ => Err(Error::unavailable(
                "another process is reading the database, so its log cannot be emptied",
            )),
        }
    }

    pub fn is_sqlite(&self) -> bool {
        matches!(self.readers, pool::Pool::Sqlite(_))
    }
}
