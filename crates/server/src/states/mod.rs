//! States and their versions. Only `head` changes which version is current.

pub mod contents;
pub mod drift;
pub mod freeze;
pub mod head;
pub mod holds;
pub mod links;
pub mod masked;
pub mod names;
pub mod overview;
pub mod preview;
pub mod quarantine;
pub mod read;
pub mod retention;
mod separation;
mod state;
pub mod tree;
pub mod upstreams;
pub mod versions;
pub mod workspaces;

pub use state::State;

use crate::error::{Error, Result};

const MAX_REASON: usize = 1000;

pub fn check_reason(reason: &str) -> Result<()> {
    if reason.trim().is_empty() || reason.chars().count() > MAX_REASON || reason.contains('\0') {
        let message =
            format!("give a reason of 1 to {MAX_REASON} characters; it goes into the audit log");
        return Err(Error::invalid("bad_reason", message));
    }
    Ok(())
}
