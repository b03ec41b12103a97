//! Queries that are written once and run on either database.
//!
//! Query text is always `&'static str`, so a caller's text can only ever be a bound value.

use sqlx::pool::PoolConnection;
use sqlx::{AssertSqlSafe, Postgres};
use statekeep_error::{Error, Result};

use crate::errors::postgres_error;
use crate::row::{FromRow, Row};
use crate::sqlite;
use crate::value::Value;

pub enum Connection {
    Sqlite(sqlite::Connection),
    Postgres(PoolConnection<Postgres>),
}

impl Connection {
    /// Runs statements that take no values.
    pub(super) async fn script(&mut self, text: &'static str) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.script(text).await?,
            Self::Postgres(db) => {
                sqlx::raw_sql(text).execute(&mut **db).await.map(drop).map_err(postgres_error)?
            }
        }
        Ok(())
    }
}

pub struct Sql {
    text: String,
    values: Vec<Value>,
}

/// A query with `$1`, `$2`… for its values.
pub fn sql(text: &'static str) -> Sql {
    Sql { text: text.into(), values: Vec::new() }
}

/// For text that is put together from the database's own names.
pub(super) fn built(text: String, values: Vec<Value>) -> Sql {
    Sql { text, values }
}

/// An `INSERT` that keeps each column beside its value.
pub fn insert(table: &'static str, row: Vec<(&'static str, Value)>) -> Sql {
    insert_all(table, vec![row])
}

/// The rows must all have the same columns.
pub fn insert_all(table: &'static str, rows: Vec<Vec<(&'static str, Value)>>) -> Sql {
    let columns: Vec<&str> = rows.first().into_iter().flatten().map(|(name, _)| *name).collect();
    insert_values(table, &columns, rows.into_iter().flatten().map(|(_, value)| value).collect())
}

/// `values` has one row after another. The names must be the database's own.
pub(super) fn insert_values(table: &str, columns: &[&str], values: Vec<Value>) -> Sql {
    let places: Vec<String> = (1..=values.len()).map(|n| format!("${n}")).collect();
    let rows: Vec<String> = places.chunks(columns.len().max(1)).map(|row| row.join(", ")).collect();
    Sql {
        text: format!(
            "INSERT INTO {table} ({}) VALUES ({})",
            columns.join(", "),
            rows.join("), (")
        ),
        values,
    }
}

/// `columns! { path: &path, head: 1 }`, for [`insert`].
#[macro_export]
macro_rules! columns {
    ($($name:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($name), $crate::Value::from($value))),*]
    };
}

macro_rules! query {
    ($sql:expr) => {
        $sql.values.into_iter().fold(sqlx::query(AssertSqlSafe($sql.text)), |query, value| {
            match value {
                Value::Integer(value) => query.bind(value),
                Value::Text(value) => query.bind(value),
                Value::Bytes(value) => query.bind(value),
                Value::Flag(value) => query.bind(value),
            }
        })
    };
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub fn push(mut self, text: &'static str) -> Self {
        self.text.push(' ');
        self.text.push_str(text);
        self
    }

    /// Appends `text` with each `?` standing for `value`, or nothing if there is no value.
    pub fn with(mut self, text: &'static str, value: Option<impl Into<Value>>) -> Self {
        if let Some(value) = value {
            self.values.push(value.into());
            self.text.push(' ');
            self.text.push_str(&text.replace('?', &format!("${}", self.values.len())));
        }
        self
    }

    /// Appends `(a, b, …)`. There must be a value.
    pub fn list<V: Into<Value>>(self, values: impl IntoIterator<Item = V>) -> Self {
        let add =
            |query: Self, (n, value)| query.with(if n == 0 { "?" } else { ", ?" }, Some(value));
        values.into_iter().enumerate().fold(self.push("("), add).push(")")
    }

    /// Locks the rows read until the transaction ends. On SQLite the transaction has them all.
    pub fn for_update(self, db: &Connection) -> Self {
        match db {
            Connection::Sqlite(_) => self,
            Connection::Postgres(_) => self.push("FOR UPDATE"),
        }
    }

    /// Passes over rows that another transaction has, and so can be no part of a deadlock.
    pub fn for_update_if_free(self, db: &Connection) -> Self {
        match db {
            Connection::Sqlite(_) => self,
            Connection::Postgres(_) => self.push("FOR UPDATE SKIP LOCKED"),
        }
    }

    /// Returns the number of rows changed.
    pub async fn execute(self, db: &mut Connection) -> Result<u64> {
        Ok(match db {
            Connection::Sqlite(db) => db.query(self.text, self.values).await?.changed,
            Connection::Postgres(db) => {
                query!(self).execute(&mut **db).await.map_err(postgres_error)?.rows_affected()
            }
        })
    }

    pub async fn all<T: FromRow>(self, db: &mut Connection) -> Result<Vec<T>> {
        match db {
            Connection::Sqlite(db) => {
                read(db.query(self.text, self.values).await?.rows, Row::Sqlite)
            }
            Connection::Postgres(db) => read(
                query!(self).fetch_all(&mut **db).await.map_err(postgres_error)?,
                Row::Postgres,
            ),
        }
    }

    pub async fn optional<T: FromRow>(self, db: &mut Connection) -> Result<Option<T>> {
        Ok(self.all(db).await?.pop())
    }

    pub async fn one<T: FromRow>(self, db: &mut Connection) -> Result<T> {
        self.optional(db).await?.ok_or_else(|| Error::fault("a row that must exist is missing"))
    }
}

fn read<R, T: FromRow>(rows: Vec<R>, wrap: fn(R) -> Row) -> Result<Vec<T>> {
    rows.into_iter().map(|row| T::from_row(&wrap(row))).collect()
}
