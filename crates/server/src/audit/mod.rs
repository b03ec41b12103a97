//! The audit log. `statekeep_api::chain` defines its format.

mod append;
mod columns;
mod event;
mod export;
mod search;
pub mod ship;
pub mod status;

pub use append::{append, record};
pub use event::{NewEvent, SERVER};
pub use export::{
    CHECKPOINT_INTERVAL, check_chain, checkpoint, events_between, export, public_key,
};
pub use search::{OUTCOMES, list, refusals};

pub use self::columns::check_columns;
