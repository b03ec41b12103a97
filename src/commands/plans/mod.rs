//! The way of a change to a protected path: plan, review, approve, apply.

pub mod apply;
pub mod approve;
pub mod drift;
mod markdown;
pub mod plan;
mod preflight;
pub mod review;
pub mod runs;
mod steps;
mod summary;
mod text;
