//! Reading rows from either database.

use rusqlite::types::FromSql;
use sqlx::Row as _;
use sqlx::postgres::PgRow;
use statekeep_api::{
    AlertKind, DriftResult, Grant, HoldKind, Network, PlanStatus, Provenance, StatePath, Time,
    Verdict,
};
use statekeep_error::{Error, Result};

use crate::{errors, sqlite};

pub enum Row {
    Sqlite(sqlite::Row),
    Postgres(PgRow),
}

pub trait Column: Sized {
    /// `None` for a null.
    fn read(row: &Row, name: &str) -> Result<Option<Self>>;
}

impl Row {
    pub fn get<T: Column>(&self, name: &str) -> Result<T> {
        T::read(self, name)?.ok_or_else(|| Error::fault(format!("column {name} is null")))
    }
}

impl<T: Column> Column for Option<T> {
    fn read(row: &Row, name: &str) -> Result<Option<Self>> {
        T::read(row, name).map(Some)
    }
}

macro_rules! column_types {
    ($($target:ty: $stored:ty => $convert:expr;)*) => {$(
        impl Column for $target {
            fn read(row: &Row, name: &str) -> Result<Option<Self>> {
                let stored: Option<$stored> = match row {
                    Row::Sqlite(row) => {
                        let cell = row.names.iter().zip(&row.cells).find(|(it, _)| *it == name);
                        let (_, cell) = cell.ok_or_else(|| Error::fault(format!("there is no column {name}")))?;
                        FromSql::column_result(cell.into()).map_err(Error::fault)?
                    }
                    Row::Postgres(row) => row.try_get(name).map_err(errors::postgres_error)?,
                };
                stored.map($convert).transpose()
            }
        }
    )*};
}

column_types! {
    i64: i64 => Ok;
    bool: bool => Ok;
    String: String => Ok;
    Vec<u8>: Vec<u8> => Ok;
    Time: i64 => |micros| Ok(micros.into());
    StatePath: String => |text| text.try_into().map_err(Error::fault);
    Vec<Grant>: String => from_json;
    Vec<Network>: String => from_json;
    Vec<String>: String => from_json;
    HoldKind: String => |name: String| Ok(name.parse().unwrap_or(HoldKind::Unknown));
    AlertKind: String => from_name;
    Provenance: String => from_json;
    PlanStatus: String => from_name;
    Verdict: String => from_name;
    DriftResult: String => from_name;
}

fn from_name<T: std::str::FromStr>(name: String) -> Result<T> {
    name.parse().map_err(|_| Error::fault(format!("this release does not know `{name}`")))
}

fn from_json<T: serde::de::DeserializeOwned>(json: String) -> Result<T> {
    Ok(serde_json::from_str(&json)?)
}

pub trait FromRow: Sized {
    fn from_row(row: &Row) -> Result<Self>;
}

/// The result of `SELECT … AS value`.
pub struct Single<T>(pub T);

impl<T: Column> FromRow for Single<T> {
    fn from_row(row: &Row) -> Result<Self> {
        row.get("value").map(Self)
    }
}

/// Two records from the columns of one row.
impl<A: FromRow, B: FromRow> FromRow for (A, B) {
    fn from_row(row: &Row) -> Result<Self> {
        Ok((A::from_row(row)?, B::from_row(row)?))
    }
}

/// Reads each field from the column of the same name.
#[macro_export]
macro_rules! from_row {
    ($record:ident { $($field:ident),* $(,)? }) => {
        impl $crate::FromRow for $record {
            fn from_row(row: &$crate::Row) -> $crate::Result<Self> {
                Ok(Self { $($field: row.get(stringify!($field))?),* })
            }
        }
    };
}
