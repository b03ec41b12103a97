//! A transaction, and the audit events that commit with it.

use std::ops::{Deref, DerefMut};

use statekeep_api::Event;
use statekeep_error::Result;

use crate::audit;
use crate::pool::Pool;
use crate::sql::Connection;

pub struct Transaction {
    db: Connection,
    pub(super) events: Vec<Event>,
    open: bool,
}

impl Transaction {
    pub(super) async fn begin(pool: &Pool) -> Result<Self> {
        Self::begin_on(pool.acquire().await?).await
    }

    /// For a caller that has a thread to itself.
    pub(super) async fn begin_blocking(pool: &Pool) -> Result<Self> {
        let mut db = pool.acquire().await?;
        if let Connection::Sqlite(db) = &mut db {
            db.may_block = true;
        }
        Self::begin_on(db).await
    }

    async fn begin_on(db: Connection) -> Result<Self> {
        let mut tx = Self { db, events: Vec::new(), open: true };
        let begin = match tx.db {
            // A deferred transaction could not wait for the write lock.
            Connection::Sqlite(_) => "BEGIN IMMEDIATE",
            Connection::Postgres(_) => "BEGIN",
        };
        tx.db.script(begin).await?;
        Ok(tx)
    }

    pub(super) async fn begin_snapshot(pool: &Pool) -> Result<Self> {
        let mut tx = Self { db: pool.acquire().await?, events: Vec::new(), open: true };
        let begin = match tx.db {
            Connection::Sqlite(_) => "BEGIN",
            Connection::Postgres(_) => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
        };
        tx.db.script(begin).await?;
        tx.allow_pauses().await.map(|()| tx)
    }

    /// For one that goes at the pace of a download or an upload.
    pub(super) async fn allow_pauses(&mut self) -> Result<()> {
        let longer = "SET LOCAL idle_in_transaction_session_timeout = '15min'; SET LOCAL statement_timeout = 0";
        match self.db {
            Connection::Sqlite(_) => Ok(()),
            Connection::Postgres(_) => self.db.script(longer).await,
        }
    }

    /// The event gets its place in the chain when the transaction commits.
    pub fn record(&mut self, event: impl Into<Event>) {
        self.events.push(event.into());
    }

    /// Keeps other starting servers waiting until this transaction ends.
    pub async fn exclude_other_starts(&mut self) -> Result<()> {
        match self.db {
            Connection::Sqlite(_) => Ok(()),
            Connection::Postgres(_) => self.db.script("SELECT pg_advisory_xact_lock(8420)").await,
        }
    }

    /// Takes the audit head last, so that it is held for the shortest time and never deadlocks.
    pub(super) async fn commit(mut self) -> Result<()> {
        audit::append(&mut self.db, std::mem::take(&mut self.events)).await?;
        self.end("COMMIT").await
    }

    pub(super) async fn end(mut self, statement: &'static str) -> Result<()> {
        self.db.script(statement).await?;
        self.open = false;
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        // Closing rolls back; the pool would hand the open transaction to the next user.
        match &mut self.db {
            Connection::Sqlite(db) => db.closes_on_drop |= self.open,
            Connection::Postgres(db) if self.open => db.close_on_drop(),
            _ => {}
        }
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.db
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.db
    }
}
