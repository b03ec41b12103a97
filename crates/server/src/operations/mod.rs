//! What callers can ask for that spans features. Each transaction here calls down into the
//! features, which never call up.

pub mod authenticate;
pub mod backups;
pub mod break_glass;
pub mod finish_run;
pub mod head;
pub mod keys;
pub mod locks;
pub mod metrics;
pub mod plans;
pub mod secrets;
pub mod states;
