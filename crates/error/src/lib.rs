//! Why an operation did not happen. The server and the crates beneath it share this type.

mod reply;

use std::fmt::Display;

use statekeep_api::{Code, Lock};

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
    pub code: Code,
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
    pub fn new(kind: Kind, code: Code, message: impl Into<String>) -> Self {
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

    pub fn invalid(code: Code, message: impl Into<String>) -> Self {
        Self::new(Kind::Invalid, code, message)
    }

    pub fn conflict(code: Code, message: impl Into<String>) -> Self {
        Self::new(Kind::Conflict, code, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Kind::NotFound, Code::NotFound, message)
    }

    pub fn fault(cause: impl Display) -> Self {
        let message = "the server met a fault; its log has the cause";
        Self { cause: Some(cause.to_string()), ..Self::new(Kind::Fault, Code::Fault, message) }
    }

    pub fn unavailable(cause: impl Display) -> Self {
        let message =
            "the server cannot use its database; try again, and see its log for the cause";
        Self {
            cause: Some(cause.to_string()),
            ..Self::new(Kind::Unavailable, Code::Unavailable, message)
        }
    }

    pub fn key_unavailable(cause: impl Display) -> Self {
        let message =
            "the server cannot use its root key; try again, and see its log for the cause";
        Self {
            cause: Some(cause.to_string()),
            ..Self::new(Kind::Unavailable, Code::KeyUnavailable, message)
        }
    }

    /// Stored data that does not open. `cause` completes "… cannot be opened:".
    pub fn damaged(what: impl Display, cause: impl Display) -> Self {
        Self::unsound(format!("{what} cannot be opened: {cause}"))
    }

    /// Stored data that contradicts itself.
    pub fn unsound(message: String) -> Self {
        Self::new(Kind::Fault, Code::Damaged, message)
    }

    pub fn kept_from_logs(self) -> Self {
        Self { private: true, cause: Some(self.code.to_string()), ..self }
    }

    pub fn is_database_outage(&self) -> bool {
        self.code == Code::Unavailable
    }

    pub fn is_damage(&self) -> bool {
        self.code == Code::Damaged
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

pub fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(Kind::Unauthenticated, Code::Unauthenticated, message)
}
