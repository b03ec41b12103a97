//! The secrets that states hold. The server keeps where they are and their keyed fingerprints,
//! never their values.

pub mod eviction;
pub mod exposure;
pub mod find;
pub mod inventory;
pub mod known;
pub mod prove;
pub mod purge;
mod report;
mod scan;
pub mod tally;

pub use scan::{read, scan_pending, scan_soon};
