//! Runs Terraform, OpenTofu and Terragrunt in a checkout, and verifies each apply before it starts.
//!
//! It changes nothing that a whole process shares. The folder, the variables, the signals and the
//! terminal all come from its caller, through a [`Runner`].

pub mod apply;
pub mod checkout;
pub mod drift;
mod host;
pub mod near;
pub mod plan;
pub mod roots;
pub mod run;
pub mod session;
mod steps;
pub mod terraform;
mod terragrunt;

pub use host::{Connection, Host, Runner, Signals, StopRequests};
pub use steps::Arguments;
