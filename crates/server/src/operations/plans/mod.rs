//! Submitting plans and state edits.

pub mod edit;
pub mod submit;
