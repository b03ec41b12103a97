//! Readers for Terraform's and OpenTofu's files. Nothing here does I/O, and no error quotes a
//! value from its input, since any value may be a secret.

pub mod address;
pub mod conformance;
pub mod diff;
pub mod entry;
pub mod hcl;
pub mod json;
pub mod lockfile;
mod marks;
mod not_a_state;
pub mod plan;
mod pulumi;
pub mod remote;
pub mod state;
pub mod text;
pub mod tree;
pub mod value;
