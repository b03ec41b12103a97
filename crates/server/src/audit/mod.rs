//! The audit log. `statekeep_api::chain` defines its format.

mod columns;
mod export;
mod search;
pub mod ship;
pub mod status;

pub use self::columns::check_columns;
pub use self::export::{
    CHECKPOINT_INTERVAL, check_chain, checkpoint, events_between, export, public_key,
};
pub use self::search::{OUTCOMES, list, refusals};
