//! The way of a change to a protected path: plan, review, approve, apply.

pub mod apply;
pub mod approve;
mod combined;
pub mod drift;
pub mod edit;
mod markdown;
pub mod plan;
pub mod review;
mod roots;
pub mod runs;
mod steps;
mod terragrunt;
mod text;
