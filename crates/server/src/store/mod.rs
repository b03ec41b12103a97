//! The database: SQLite or PostgreSQL, behind one set of queries.

mod migrate;
mod pool;
mod row;
mod scrub;
mod sql;
mod sqlite;
mod transaction;
mod transfer;
mod writer;

use futures_util::future::BoxFuture;

pub(crate) use self::migrate::SCHEMA;
pub use self::pool::Location;
use self::pool::Pool;
pub(crate) use self::row::from_row;
pub use self::row::{Column, FromRow, Row, Single};
pub(crate) use self::sql::columns;
pub use self::sql::{Connection, Sql, Value, insert, insert_all, sql};
pub use self::transaction::Transaction;
pub(crate) use self::transfer::{Import, Snapshot, TABLES};
use self::writer::Writer;
use crate::error::Result;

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

    pub async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

/// `change!(store, subject, [a, b], |tx| …)` is [`Store::change`] with `a` and `b` cloned in.
macro_rules! change {
    ($store:expr, $subject:expr, [$($shared:ident),*], |$tx:ident| $body:expr) => {{
        $store.change($subject.to_string(), {
            $(let $shared = $shared.clone();)*
            move |$tx| Box::pin(async move { $body })
        })
    }};
}
pub(crate) use change;
