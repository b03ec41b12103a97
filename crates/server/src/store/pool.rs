//! Connections, with the settings on which durability rests.

use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection as _, PgPool, SqlitePool};

use super::Connection;
use crate::error::{Error, Result};

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);

/// A commit must be flushed, and a replica that dies mid-transaction must not hold rows for ever.
/// Row locks are what orders changes, which takes `read committed`.
const POSTGRES_SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';
    SET idle_in_transaction_session_timeout = '30s';
    SET default_transaction_isolation = 'read committed';
    SET client_min_messages = warning";

#[derive(Clone, Copy)]
pub enum Location<'a> {
    Sqlite(&'a Path),
    Postgres(&'a str),
}

#[derive(Clone)]
pub(super) enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

impl Pool {
    pub async fn open(location: Location<'_>, size: u32) -> Result<Self> {
        match location {
            Location::Sqlite(file) => Self::sqlite(file, size).await,
            Location::Postgres(url) => Self::postgres(url, size).await,
        }
    }

    async fn sqlite(file: &Path, size: u32) -> Result<Self> {
        let options = SqliteConnectOptions::new()
            .filename(file)
            .create_if_missing(true)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .pragma("secure_delete", "ON")
            .pragma("fullfsync", "ON")
            .pragma("temp_store", "MEMORY")
            .pragma("journal_size_limit", "67108864")
            .disable_statement_logging();
        let pool = SqlitePoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false);
        Ok(Self::Sqlite(pool.connect_with(options).await?))
    }

    async fn postgres(url: &str, size: u32) -> Result<Self> {
        // The parser's message could quote the password.
        let malformed = || {
            let message = "its URL must look like postgres://user:password@host:5432/database, \
                           with special characters percent-encoded";
            Error::invalid("bad_database_url", message)
        };
        if !matches!(url.split_once("://"), Some(("postgres" | "postgresql", _))) {
            return Err(malformed());
        }
        let options = PgConnectOptions::from_str(url)
            .map_err(|_| malformed())?
            .application_name("statekeep")
            .disable_statement_logging();
        // A pool retries quietly and then reports only a time-out; one attempt gives the cause.
        let first = tokio::time::timeout(ACQUIRE_TIMEOUT * 2, options.connect()).await;
        first.map_err(|_| Error::unavailable("it does not answer"))??.close().await?;
        let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(ACQUIRE_TIMEOUT);
        let pool = pool.after_connect(|db, _| {
            Box::pin(async { sqlx::raw_sql(POSTGRES_SESSION).execute(db).await.map(drop) })
        });
        Ok(Self::Postgres(pool.connect_lazy_with(options)))
    }

    pub async fn acquire(&self) -> Result<Connection> {
        Ok(match self {
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
            Self::Postgres(pool) => Connection::Postgres(pool.acquire().await?),
        })
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}
