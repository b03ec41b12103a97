//! Taking secrets out of states.

pub mod eviction;
pub mod prove;
pub mod purge;
