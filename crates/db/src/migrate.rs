//! Schema versions. A released migration is never edited; add the next one.

use statekeep_api::{Code, Time};
use statekeep_error::{Error, Result};

use crate::columns;
use crate::row::Single;
use crate::sql::{Connection, insert, sql};
use crate::transaction::Transaction;

/// For SQLite and for PostgreSQL. The first is version 1.
const MIGRATIONS: &[(&str, &str)] = &[
    (include_str!("migrations/sqlite/0001.sql"), include_str!("migrations/postgres/0001.sql")),
    (include_str!("migrations/sqlite/0002.sql"), include_str!("migrations/postgres/0002.sql")),
    (include_str!("migrations/sqlite/0003.sql"), include_str!("migrations/postgres/0003.sql")),
];

const LEDGER: &str = "CREATE TABLE IF NOT EXISTS schema_migrations (
    version BIGINT PRIMARY KEY, applied_at BIGINT NOT NULL)";

pub const SCHEMA: i64 = MIGRATIONS.len() as i64;

pub(super) async fn migrate(tx: &mut Transaction) -> Result<()> {
    migrate_to(tx, SCHEMA).await
}

pub(super) async fn migrate_to(tx: &mut Transaction, known: i64) -> Result<()> {
    tx.exclude_other_starts().await?;
    tx.script(LEDGER).await?;
    let Single::<i64>(found) =
        sql("SELECT coalesce(max(version), 0) AS value FROM schema_migrations").one(tx).await?;

    if found > known {
        let message = format!(
            "its schema is version {found}, newer than this statekeep's {known}; \
             run the release that last used it, or a later one"
        );
        return Err(Error::conflict(Code::NewerSchema, message));
    }
    for (version, (sqlite, postgres)) in (1..=known).zip(MIGRATIONS).filter(|(n, _)| *n > found) {
        let script = match **tx {
            Connection::Sqlite(_) => sqlite,
            Connection::Postgres(_) => postgres,
        };
        tx.script(script).await?;
        let row = columns! { version: version, applied_at: Time::now() };
        insert("schema_migrations", row).execute(tx).await?;
    }
    Ok(())
}
