//! The database: SQLite or PostgreSQL, behind one set of queries.

pub mod audit;
pub mod cursor;
mod errors;
pub mod jobs;
mod migrate;
mod pool;
mod records;
mod row;
mod scrub;
mod sql;
mod sqlite;
mod transaction;
mod transfer;
mod value;
mod writer;

use std::time::Duration;

pub use audit::Columns;
use futures_util::future::BoxFuture;
pub use migrate::SCHEMA;
pub use pool::Location;
pub use row::{Column, FromRow, Row, Single};
pub use sql::{Connection, Sql, insert, insert_all, sql};
pub use statekeep_error::Result;
pub use transaction::Transaction;
pub use transfer::{Import, Snapshot, TABLES};
pub use value::Value;

use crate::pool::Pool;
use crate::writer::Writer;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const READERS: u32 = 8;
/// Each statement is a round trip, so one lane would spend its time waiting for the network.
const POSTGRES_LANES: u32 = 4;

#[derive(Clone)]
pub struct Store {
    readers: Pool,
    writers: Pool,
    writer: Writer,
}

impl Store {
    /// Connects and brings the schema up to date.
    pub async fn open(location: Location<'_>) -> Result<Self> {
        let lanes = if matches!(location, Location::Postgres(_)) { POSTGRES_LANES } else { 1 };
        let writers = Pool::open(location, lanes).await?;
        let mut tx = Transaction::begin(&writers).await?;
        migrate::migrate(&mut tx).await?;
        tx.commit().await?;
        let readers = Pool::open(location, READERS).await?;
        Ok(Self { readers, writer: Writer::start(&writers, lanes)?, writers })
    }

    /// A connection for reading what is committed. Hold it briefly, and only one at a time.
    pub async fn read(&self) -> Result<Connection> {
        self.readers.acquire().await
    }

    /// Runs `work` in a transaction and returns once that is durable. An error undoes the work.
    ///
    /// `subject` names the one thing whose rows `work` locks, usually a state's path.
    pub async fn change<T, F>(&self, subject: impl ToString, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'t> FnOnce(&'t mut Transaction) -> BoxFuture<'t, Result<T>> + Send + 'static,
    {
        self.writer.submit(subject.to_string(), work).await
    }

    /// Commits an event that comes with no other change.
    pub async fn record(&self, event: impl Into<statekeep_api::Event>) -> Result<()> {
        let event = event.into();
        change!(self, "", [], |tx| {
            tx.record(event);
            Ok(())
        })
        .await
    }

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

/// `change!(store, subject, [a, b], |tx| …)` is [`Store::change`] with `a` and `b` cloned in.
#[macro_export]
macro_rules! change {
    ($store:expr, $subject:expr, [$($shared:ident),*], |$tx:ident| $body:expr) => {{
        $store.change($subject.to_string(), {
            $(let $shared = $shared.clone();)*
            move |$tx| Box::pin(async move { $body })
        })
    }};
}
