//! The secrets that states hold. The server keeps where they are and their keyed fingerprints,
//! never their values.

pub mod eviction;
pub mod exposure;
pub mod find;
mod guesses;
pub mod handed_on;
pub mod inventory;
pub mod known;
mod look_back;
pub mod masking;
pub mod prove;
pub mod purge;
mod report;
mod scan;

pub mod tally;

pub use look_back::look_back;
pub use masking::Masking;
pub use scan::{read, scan_pending, scan_soon, skip_next_scan};
