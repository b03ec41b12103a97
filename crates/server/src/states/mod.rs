//! A state's row, its holds, its links to other states and its last drift check.

pub mod drift;
pub mod holds;
pub mod links;
pub mod list;
mod state;

use statekeep_api::Code;
use statekeep_error::{Error, Result};

pub use self::state::{LockedState, State};

const MAX_REASON: usize = 1000;

pub fn check_reason(reason: &str) -> Result<()> {
    if reason.trim().is_empty() || reason.chars().count() > MAX_REASON || reason.contains('\0') {
        let message =
            format!("give a reason of 1 to {MAX_REASON} characters; it goes into the audit log");
        return Err(Error::invalid(Code::BadReason, message));
    }
    Ok(())
}
