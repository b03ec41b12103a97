//! Connections, with the settings on which durability rests.

use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions, PgSslMode};
use sqlx::{ConnectOptions, Connection as _, PgPool};
use statekeep_api::{Code, web};
use statekeep_error::{Error, Result};

use crate::errors::postgres_error;
use crate::sql::Connection;
use crate::{ACQUIRE_TIMEOUT, sqlite};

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
    Sqlite(Arc<sqlite::Pool>),
    Postgres(PgPool),
}

impl Pool {
    pub async fn open(location: Location<'_>, size: u32) -> Result<Self> {
        match location {
            Location::Sqlite(file) => sqlite::Pool::open(file, size).await.map(Self::Sqlite),
            Location::Postgres(url) => Self::postgres(url, size).await,
        }
    }

    async fn postgres(url: &str, size: u32) -> Result<Self> {
        // The parser's message could quote the password.
        let malformed = || {
            let message = "its URL must look like postgres://user:password@host:5432/database, \
                           with special characters percent-encoded";
            Error::invalid(Code::BadDatabaseUrl, message)
        };
        if !matches!(url.split_once("://"), Some(("postgres" | "postgresql", _))) {
            return Err(malformed());
        }
        let mut options = PgConnectOptions::from_str(url)
            .map_err(|_| malformed())?
            .application_name("statekeep")
            .disable_statement_logging();
        let host = options.get_socket().is_none().then(|| options.get_host());
        let needs_tls = web::database_needs_tls(url, host);
        if needs_tls {
            options = options.ssl_mode(PgSslMode::VerifyFull);
        }
        // A pool retries quietly and then reports only a time-out; one attempt gives the cause.
        let first = tokio::time::timeout(ACQUIRE_TIMEOUT * 2, options.connect()).await;
        let explain = |cause: sqlx::Error| match cause {
            sqlx::Error::Tls(_) | sqlx::Error::Io(_) if needs_tls => {
                Error::unavailable(format!("{cause}. {}", web::DATABASE_TLS_ADVICE))
            }
            cause => postgres_error(cause),
        };
        first
            .map_err(|_| Error::unavailable("it does not answer"))?
            .map_err(explain)?
            .close()
            .await
            .map_err(postgres_error)?;
        let pool = PgPoolOptions::new().max_connections(size).acquire_timeout(ACQUIRE_TIMEOUT);
        // One that was in use just now is not worth a round trip to test.
        let pool = pool.test_before_acquire(false).before_acquire(|db, last| {
            Box::pin(async move {
                Ok(last.idle_for < Duration::from_millis(100) || db.ping().await.is_ok())
            })
        });
        let pool = pool.after_connect(|db, _| {
            Box::pin(async { sqlx::raw_sql(POSTGRES_SESSION).execute(db).await.map(drop) })
        });
        Ok(Self::Postgres(pool.connect_lazy_with(options)))
    }

    pub async fn acquire(&self) -> Result<Connection> {
        Ok(match self {
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
            Self::Postgres(pool) => {
                Connection::Postgres(pool.acquire().await.map_err(postgres_error)?)
            }
        })
    }

    pub async fn close(&self) {
        match self {
            Self::Sqlite(pool) => pool.close().await,
            Self::Postgres(pool) => pool.close().await,
        }
    }
}
