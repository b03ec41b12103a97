//! The audit log. `statekeep_api::chain` defines its format.

mod append;
mod event;
mod export;
mod search;

pub use append::{append, record};
pub use event::{NewEvent, SERVER};
pub use export::{CHECKPOINT_INTERVAL, checkpoint, export, public_key};
pub use search::{list, refusals};
