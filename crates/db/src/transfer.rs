//! Every row out of one database and into another, of either kind.

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use rmpv::Value as Cell;
use rusqlite::types::Value as Stored;
use sqlx::postgres::{PgColumn, PgRow};
use sqlx::{AssertSqlSafe, Column as _, Row as _, TypeInfo};
use statekeep_api::Code;
use statekeep_error::{Error, Result};

use crate::pool::{Location, Pool};
use crate::row::Single;
use crate::sql::{Connection, built, insert_values, sql};
use crate::transaction::Transaction;
use crate::value::Value;
use crate::{Store, errors, from_row, migrate};

/// They describe one installation.
const LEFT_BEHIND: [&str; 2] = ["replicas", "schema_migrations"];
/// Each comes after those that it refers to.
pub const TABLES: [&str; 43] = [
    "store",
    "store_keys",
    "rotations",
    "server_keys",
    "states",
    "versions",
    "quarantine",
    "chunks",
    "locks",
    "holds",
    "plans",
    "plan_reads",
    "approvals",
    "runs",
    "drift",
    "links",
    "secret_changes",
    "secret_totals",
    "secrets",
    "scans",
    "purges",
    "tokens",
    "credentials",
    "revocations",
    "issuer_keys",
    "break_glass",
    "policies",
    "jobs",
    "audit_events",
    "audit_head",
    "audit_checkpoints",
    "backups",
    "cursors",
    "alerts",
    "readers",
    "reader_networks",
    "removals",
    "imports",
    "workspaces",
    "clock_gaps",
    "guesses",
    "marked_values",
    "hidden_outputs",
];

/// Rows per `INSERT`.
const GROUP: usize = 32;

struct TableColumn {
    name: String,
    kind: String,
}

from_row!(TableColumn { name, kind });

/// Empty for a table that is not there.
async fn columns_of(db: &mut Connection, table: &str) -> Result<Vec<TableColumn>> {
    let query = sql(match db {
        Connection::Sqlite(_) => {
            "SELECT name, lower(type) AS kind FROM pragma_table_info($1) ORDER BY cid"
        }
        Connection::Postgres(_) => {
            "SELECT attname::text AS name, format_type(atttypid, NULL) AS kind FROM pg_attribute
             WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum"
        }
    });
    query.bind(table).all(db).await
}

/// The database as it was at one moment. Writers go on meanwhile.
pub struct Snapshot(pub Transaction);

impl Store {
    pub async fn snapshot(&self) -> Result<Snapshot> {
        Transaction::begin_snapshot(&self.readers).await.map(Snapshot)
    }
}

impl Snapshot {
    pub async fn columns(&mut self, table: &'static str) -> Result<Vec<String>> {
        Ok(columns_of(&mut self.0, table).await?.into_iter().map(|column| column.name).collect())
    }

    pub fn rows(&mut self, table: &'static str) -> BoxStream<'_, Result<Vec<Cell>>> {
        let query = format!("SELECT * FROM {table}");
        match &mut *self.0 {
            Connection::Sqlite(db) => db
                .stream(query)
                .map_ok(|row| row.cells.into_iter().map(sqlite_cell).collect())
                .boxed(),
            Connection::Postgres(db) => sqlx::query(AssertSqlSafe(query))
                .fetch(&mut **db)
                .map(|row| row.and_then(|row| postgres_cells(&row)).map_err(errors::postgres_error))
                .boxed(),
        }
    }
}

fn sqlite_cell(stored: Stored) -> Cell {
    match stored {
        Stored::Null => Cell::Nil,
        Stored::Integer(number) => number.into(),
        Stored::Real(number) => number.into(),
        Stored::Text(text) => text.into(),
        Stored::Blob(bytes) => Cell::Binary(bytes),
    }
}

fn postgres_cells(row: &PgRow) -> sqlx::Result<Vec<Cell>> {
    let cell = |column: &PgColumn| {
        let index = column.ordinal();
        let cell = match column.type_info().name() {
            "INT8" => row.try_get::<Option<i64>, _>(index)?.map(Cell::from),
            "BOOL" => {
                row.try_get::<Option<bool>, _>(index)?.map(|flag| Cell::from(i64::from(flag)))
            }
            "TEXT" => row.try_get::<Option<String>, _>(index)?.map(Cell::from),
            _ => row.try_get::<Option<Vec<u8>>, _>(index)?.map(Cell::Binary),
        };
        Ok(cell.unwrap_or(Cell::Nil))
    };
    row.columns().iter().map(cell).collect()
}

/// One transaction that fills an unused database. Dropping it leaves that as it was.
pub struct Import {
    tx: Transaction,
    pool: Pool,
}

impl Import {
    /// `schema` is the version that the rows were written under.
    pub async fn begin(location: Location<'_>, schema: i64) -> Result<Self> {
        let pool = Pool::open(location, 1).await?;
        let mut tx = Transaction::begin(&pool).await?;
        tx.exclude_other_starts().await?;
        tx.allow_pauses().await?;
        for table in ["store", "states", "audit_events"] {
            let any = built(format!("SELECT EXISTS (SELECT 1 FROM {table}) AS value"), Vec::new());
            if !columns_of(&mut tx, table).await?.is_empty()
                && any.one::<Single<bool>>(&mut tx).await?.0
            {
                let message = "the database is in use, and a restore never goes over existing data. \
                               Name a new data folder or an empty database";
                return Err(Error::conflict(Code::NotEmpty, message));
            }
        }
        // A start that was refused has left this release's tables, which older rows may not fit.
        if schema < migrate::SCHEMA && !columns_of(&mut tx, "audit_head").await?.is_empty() {
            migrate::migrate(&mut tx).await?;
            for table in TABLES.iter().chain(&LEFT_BEHIND).rev() {
                built(format!("DROP TABLE {table}"), Vec::new()).execute(&mut tx).await?;
            }
        }
        migrate::migrate_to(&mut tx, schema).await?;
        tx.script("DELETE FROM audit_head").await?;
        Ok(Self { tx, pool })
    }

    pub async fn add(&mut self, table: &str, names: &[String], rows: Vec<Vec<Cell>>) -> Result<()> {
        let unfit = || {
            Error::unsound(format!("the rows of {table:?} do not fit the schema that they name"))
        };
        let known = columns_of(&mut self.tx, table).await?;
        // Only names that the database itself has reach the statement.
        let columns = names.iter().map(|name| known.iter().find(|column| column.name == *name));
        let columns: Vec<_> = columns.collect::<Option<_>>().ok_or_else(unfit)?;
        let is_plain = table.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        if !is_plain || rows.iter().any(|row| row.len() != columns.len()) {
            return Err(unfit());
        }
        let mut rows = rows.into_iter();
        while rows.len() > 0 {
            let count = if rows.len() >= GROUP { GROUP } else { 1 };
            let cells = rows.by_ref().take(count).flat_map(|row| columns.iter().zip(row));
            let values: Option<Vec<_>> =
                cells.map(|(column, cell)| value(&column.kind, cell)).collect();
            let names: Vec<&str> = columns.iter().map(|column| &*column.name).collect();
            insert_values(table, &names, values.ok_or_else(unfit)?).execute(&mut self.tx).await?;
        }
        Ok(())
    }

    /// Brings the rows to this release's schema, for changes that commit with them.
    pub async fn migrated(&mut self) -> Result<&mut Transaction> {
        migrate::migrate(&mut self.tx).await.map(|()| &mut self.tx)
    }

    pub async fn commit(self) -> Result<()> {
        self.tx.commit().await?;
        self.pool.close().await;
        Ok(())
    }
}

fn value(kind: &str, cell: Cell) -> Option<Value> {
    Some(match (kind, cell) {
        ("integer" | "bigint", Cell::Nil) => Value::Integer(None),
        ("integer" | "bigint", Cell::Integer(number)) => Value::Integer(Some(number.as_i64()?)),
        ("boolean", Cell::Integer(number)) => Value::Flag(number.as_i64()? != 0),
        ("text", Cell::Nil) => Value::Text(None),
        ("text", Cell::String(text)) => Value::Text(Some(text.into_str()?)),
        ("blob" | "bytea", Cell::Nil) => Value::Bytes(None),
        ("blob" | "bytea", Cell::Binary(bytes)) => Value::Bytes(Some(bytes)),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_table_is_carried_after_those_it_refers_to() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(Location::Sqlite(&folder.path().join("db"))).await.unwrap();
        let mut db = store.read().await.unwrap();
        let tables = sql("SELECT name AS value FROM sqlite_schema WHERE type = 'table'");
        for Single::<String>(table) in tables.all(&mut db).await.unwrap() {
            let place = TABLES.iter().position(|known| *known == table);
            assert_eq!(place.is_none(), LEFT_BEHIND.contains(&&*table), "{table}");
            let parents =
                sql("SELECT \"table\" AS value FROM pragma_foreign_key_list($1)").bind(&table);
            for Single::<String>(parent) in parents.all(&mut db).await.unwrap() {
                assert!(TABLES[..place.unwrap()].contains(&&*parent), "{table} before {parent}");
            }
        }
    }
}
