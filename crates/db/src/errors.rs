//! Telling an outage from a fault in each driver's errors.

use statekeep_error::Error;

pub(super) fn postgres_error(error: sqlx::Error) -> Error {
    use sqlx::Error::{ColumnDecode, ColumnNotFound, Decode, Encode};
    match error {
        ColumnDecode { .. } | ColumnNotFound(_) | Decode(_) | Encode(_) => Error::fault(error),
        _ => Error::unavailable(error),
    }
}

pub(super) fn sqlite_error(error: rusqlite::Error) -> Error {
    match error {
        rusqlite::Error::SqliteFailure(..) => Error::unavailable(error),
        _ => Error::fault(error),
    }
}
