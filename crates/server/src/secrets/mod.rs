//! The secrets that states hold. The server keeps where they are and their keyed fingerprints,
//! never their values.

pub mod exposure;
pub mod find;
mod guesses;
pub mod handed_on;
pub mod inventory;
pub mod known;
mod look_back;
pub mod masking;
pub mod report;
mod scan;
pub mod tally;

pub use self::look_back::look_back;
pub use self::masking::Masking;
pub use self::scan::{read, scan_pending, skip_next_scan};
