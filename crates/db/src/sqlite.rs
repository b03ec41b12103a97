//! SQLite, run on the calling thread wherever that is quick. Handing each query to a thread of its
//! own and back costs several times what the query does.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::Stream;
use rusqlite::config::DbConfig;
use rusqlite::types::{Null, Value as Cell};
use rusqlite::{CachedStatement, ErrorCode};
use statekeep_error::{Error, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::ACQUIRE_TIMEOUT;
use crate::errors::sqlite_error;
use crate::value::Value;

const SETTINGS: &str =
    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
    PRAGMA journal_size_limit = 8388608";

/// A read that takes more steps of SQLite's machine, or gives more bytes, starts again on a thread.
const QUICK_STEPS: i32 = 10_000;
const QUICK_BYTES: usize = 1 << 20;

pub struct Row {
    pub names: Arc<[String]>,
    pub cells: Vec<Cell>,
}

#[derive(Default)]
pub struct Outcome {
    pub rows: Vec<Row>,
    pub changed: u64,
}

pub struct Pool {
    file: PathBuf,
    size: u32,
    idle: Mutex<Vec<Shared>>,
    permits: Arc<Semaphore>,
}

/// A query on a thread outlives a caller that gives up on it.
type Shared = Arc<Mutex<rusqlite::Connection>>;

pub struct Connection {
    db: Shared,
    pool: Arc<Pool>,
    /// Its user has a thread to itself, so nothing needs to be moved off that.
    pub may_block: bool,
    pub closes_on_drop: bool,
    _permit: OwnedSemaphorePermit,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Not in the runtime's pool, where it would wait behind compression.
async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, result) = oneshot::channel();
    std::thread::Builder::new()
        .spawn(move || sender.send(work()).is_ok())
        .map_err(Error::unavailable)?;
    result.await.map_err(Error::fault)?.map_err(sqlite_error)
}

fn connect(file: &Path) -> rusqlite::Result<Shared> {
    let db = rusqlite::Connection::open(file)?;
    db.busy_timeout(ACQUIRE_TIMEOUT)?;
    // Or a query that a partial index might serve is planned anew for each value.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(100);
    db.execute_batch(SETTINGS).map(|()| Arc::new(Mutex::new(db)))
}

impl Pool {
    pub async fn open(file: &Path, size: u32) -> Result<Arc<Self>> {
        let pool = Arc::new(Self {
            file: file.into(),
            size,
            idle: Mutex::default(),
            permits: Arc::new(Semaphore::new(size as usize)),
        });
        pool.acquire().await.map(|_| pool.clone())
    }

    pub async fn acquire(self: &Arc<Self>) -> Result<Connection> {
        let permit =
            tokio::time::timeout(ACQUIRE_TIMEOUT, self.permits.clone().acquire_owned()).await;
        let permit = permit
            .map_err(|_| Error::unavailable("every connection is busy"))?
            .map_err(Error::unavailable)?;
        let idle = locked(&self.idle).pop();
        let db = match (idle, self.file.clone()) {
            (Some(db), _) => db,
            (None, file) => on_a_thread(move || connect(&file)).await?,
        };
        Ok(Connection {
            db,
            pool: self.clone(),
            may_block: false,
            closes_on_drop: false,
            _permit: permit,
        })
    }

    pub async fn close(&self) {
        let _all = self.permits.acquire_many(self.size).await;
        self.permits.close();
        locked(&self.idle).clear();
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        if !self.closes_on_drop && Arc::strong_count(&self.db) == 1 {
            locked(&self.pool.idle).push(self.db.clone());
        }
    }
}

/// SQLite takes `$2` for a name, and numbers it by where it first stands.
fn prepare<'d>(
    db: &'d rusqlite::Connection,
    text: &str,
    values: &[Value],
) -> rusqlite::Result<CachedStatement<'d>> {
    let mut statement = db.prepare_cached(text)?;
    for index in 1..=statement.parameter_count() {
        let number =
            statement.parameter_name(index).and_then(|name| name.get(1..)?.parse::<usize>().ok());
        match number.and_then(|number| values.get(number.checked_sub(1)?)) {
            Some(Value::Integer(value)) => statement.raw_bind_parameter(index, value),
            Some(Value::Text(value)) => statement.raw_bind_parameter(index, value),
            Some(Value::Bytes(value)) => statement.raw_bind_parameter(index, value),
            Some(Value::Flag(value)) => statement.raw_bind_parameter(index, value),
            None => statement.raw_bind_parameter(index, Null),
        }?;
    }
    Ok(statement)
}

/// Returns whether `take` has wanted every row.
fn each_row(
    statement: &mut CachedStatement,
    mut take: impl FnMut(Row) -> bool,
) -> rusqlite::Result<bool> {
    let mut rows = statement.raw_query();
    let mut names = None::<Arc<[String]>>;
    while let Some(row) = rows.next()? {
        let names =
            names.get_or_insert_with(|| row.as_ref().column_names().map(String::from).collect());
        let cells =
            (0..names.len()).map(|index| row.get(index)).collect::<rusqlite::Result<_>>()?;
        if !take(Row { names: names.clone(), cells }) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn run(db: &rusqlite::Connection, text: &str, values: &[Value]) -> rusqlite::Result<Outcome> {
    let mut rows = Vec::new();
    each_row(&mut prepare(db, text, values)?, |row| {
        rows.push(row);
        true
    })?;
    Ok(Outcome { rows, changed: db.changes() })
}

/// `None`, with nothing done, unless it is a small read.
fn run_if_quick(
    db: &mut rusqlite::Connection,
    text: &str,
    values: &[Value],
) -> rusqlite::Result<Option<Outcome>> {
    let mut rows = Vec::new();
    let mut bytes = 0;
    db.progress_handler(QUICK_STEPS, Some(|| true))?;
    let finished = prepare(db, text, values).and_then(|mut statement| {
        if !statement.readonly() || !db.is_autocommit() || text.starts_with("PRAGMA") {
            return Ok(false);
        }
        // The steps of its earlier runs would count too.
        statement.reset_status(rusqlite::StatementStatus::VmStep);
        each_row(&mut statement, |row| {
            bytes += row
                .cells
                .iter()
                .map(|cell| if let Cell::Blob(blob) = cell { blob.len() } else { 0 })
                .sum::<usize>();
            rows.push(row);
            bytes <= QUICK_BYTES
        })
    });
    db.progress_handler(0, None::<fn() -> bool>)?;
    match finished {
        Err(error) if error.sqlite_error_code() == Some(ErrorCode::OperationInterrupted) => {
            Ok(None)
        }
        finished => Ok(finished?.then_some(Outcome { rows, changed: 0 })),
    }
}

impl Connection {
    pub async fn script(&mut self, text: &'static str) -> Result<()> {
        let db = self.db.clone();
        let work = move || locked(&db).execute_batch(text);
        if self.may_block { work().map_err(sqlite_error) } else { on_a_thread(work).await }
    }

    pub async fn query(&mut self, text: String, values: Vec<Value>) -> Result<Outcome> {
        if self.may_block {
            return run(&locked(&self.db), &text, &values).map_err(sqlite_error);
        }
        if let Some(outcome) =
            run_if_quick(&mut locked(&self.db), &text, &values).map_err(sqlite_error)?
        {
            return Ok(outcome);
        }
        let db = self.db.clone();
        on_a_thread(move || run(&locked(&db), &text, &values)).await
    }

    /// For more rows than fit in memory.
    pub fn stream(&mut self, text: String) -> impl Stream<Item = Result<Row>> + use<> {
        let db = self.db.clone();
        let (sender, mut rows) = mpsc::channel(4);
        let failure = sender.clone();
        let read = move || {
            each_row(&mut prepare(&locked(&db), &text, &[])?, |row| {
                sender.blocking_send(Ok(row)).is_ok()
            })
        };
        tokio::spawn(async move {
            if let Err(error) = on_a_thread(read).await {
                let _ = failure.send(Err(error)).await;
            }
        });
        futures_util::stream::poll_fn(move |context| rows.poll_recv(context))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_small_read_runs_in_place_and_values_go_by_their_numbers() {
        let mut db = rusqlite::Connection::open_in_memory().unwrap();
        let count = "WITH RECURSIVE n(i) AS (SELECT $2 UNION ALL SELECT i + 1 FROM n WHERE i < $1) SELECT count(*) FROM n";
        let mut quick = |last: i64| {
            run_if_quick(&mut db, count, &[last.into(), 3.into()])
                .unwrap()
                .map(|it| it.rows[0].cells.clone())
        };
        assert_eq!(quick(100_000), None);
        (0..1000).for_each(|_| assert_eq!(quick(10), Some(vec![Cell::Integer(8)])));
        for text in ["CREATE TABLE t (a)", "SELECT zeroblob(2000000)"] {
            assert!(run_if_quick(&mut db, text, &[]).unwrap().is_none());
            run(&db, text, &[]).unwrap();
        }
    }
}
