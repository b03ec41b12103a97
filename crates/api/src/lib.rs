//! The JSON API's types, its client, and the audit chain's format.

pub mod chain;
pub mod child;
mod client;
mod code;
mod grant;
mod network;
pub mod pages;
mod path;
pub mod summary;
mod time;
mod types;
pub mod web;
pub mod words;

pub use client::{Client, ClientError, Download};
pub use code::Code;
pub use grant::{Grant, Role};
pub use network::Network;
pub use path::{Glob, StatePath};
pub use statekeep_scan::mask::Masked;
pub use time::Time;
pub use types::*;

/// Text that is not a valid path, glob, grant, network or time. The message says what would be.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

/// The Basic user name `statekeep-session-ID` groups a client's requests in the audit log.
pub const SESSION_USER_PREFIX: &str = "statekeep-session-";

/// Starts every secret that the server mints, so that scanners recognise a leaked one.
pub const TOKEN_PREFIX: &str = "statekeep_";
