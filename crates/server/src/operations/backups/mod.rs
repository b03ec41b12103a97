//! Restoring a backup, for real or as a rehearsal.

pub mod rehearse;
pub mod restore;
