//! Why an operation did not happen.

use std::fmt::Display;

use statekeep_api::Lock;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Invalid,
    Unauthenticated,
    Denied,
    NotFound,
    WrongMethod,
    Conflict,
    Locked,
    Gone,
    TooLarge,
    TooMany,
    /// The database, a key service or a place to store is out of reach; trying again may work.
    Unavailable,
    Fault,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", cause.as_ref().unwrap_or(message))]
pub struct Error {
    pub kind: Kind,
    pub code: &'static str,
    /// For the caller: the cause and the next step.
    pub message: String,
    /// For the log only.
    pub cause: Option<String>,
    /// The lock that is in the way.
    pub lock: Option<Box<Lock>>,
    /// The operation has recorded this refusal itself.
    pub audited: bool,
    /// The message names something in a state, so logs get the code only.
    pub private: bool,
}

impl Error {
    pub fn new(kind: Kind, code: &'static str, message: impl Into<String>) -> Self {
        Self {
            kind,
            code,
            message: message.into(),
            cause: None,
            lock: None,
            audited: false,
            private: false,
        }
    }

    pub(crate) fn invalid(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, code, message)
    }

    pub(crate) fn conflict(code: &'static str, message: impl Into<String>) -> Self {
        Self::new(Kind::Conflict, code, message)
    }

    pub(crate) fn not_found(message: impl Into<String>) -> Self {
        Self::new(Kind::NotFound, "not_found", message)
    }

    pub(crate) fn fault(cause: impl Display) -> Self {
        let message = "the server met a fault; its log has the cause";
        Self { cause: Some(cause.to_string()), ..Self::new(Kind::Fault, "fault", message) }
    }

    pub(crate) fn unavailable(cause: impl Display) -> Self {
        let message =
            "the server cannot use its database; try again, and see its log for the cause";
        Self {
            cause: Some(cause.to_string()),
            ..Self::new(Kind::Unavailable, "unavailable", message)
        }
    }

    pub(crate) fn key_unavailable(cause: impl Display) -> Self {
        let message =
            "the server cannot use its root key; try again, and see its log for the cause";
        Self {
            cause: Some(cause.to_string()),
            ..Self::new(Kind::Unavailable, "key_unavailable", message)
        }
    }

    /// Stored data that does not open. `cause` completes "… cannot be opened:".
    pub(crate) fn damaged(what: impl Display, cause: impl Display) -> Self {
        Self::unsound(format!("{what} cannot be opened: {cause}"))
    }

    /// Stored data that contradicts itself.
    pub(crate) fn unsound(message: String) -> Self {
        Self::new(Kind::Fault, DAMAGED, message)
    }

    pub(crate) fn kept_from_logs(self) -> Self {
        Self { private: true, cause: Some(self.code.into()), ..self }
    }

    pub(crate) fn is_database_outage(&self) -> bool {
        self.code == "unavailable"
    }

    pub(crate) fn is_damage(&self) -> bool {
        self.code == DAMAGED
    }
}

const DAMAGED: &str = "damaged";

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::{ColumnDecode, ColumnNotFound, Decode, Encode};
        match error {
            ColumnDecode { .. } | ColumnNotFound(_) | Decode(_) | Encode(_) => Self::fault(error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match error {
            rusqlite::Error::SqliteFailure(..) => Self::unavailable(error),
            _ => Self::fault(error),
        }
    }
}

macro_rules! faults {
    ($($source:ty),*) => {$(
        impl From<$source> for Error {
            fn from(error: $source) -> Self {
                Self::fault(error)
            }
        }
    )*};
}

faults!(statekeep_seal::Error, serde_json::Error, tokio::task::JoinError);
