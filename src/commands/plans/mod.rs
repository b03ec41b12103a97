//! The commands that take a change to a protected path: plan, review, approve and apply.

pub mod apply;
pub mod approve;
pub mod drift;
pub mod edit;
mod options;
pub mod plan;
pub mod review;
pub mod runs;
