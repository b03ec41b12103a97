//! Who may do what.

mod authorize;
mod operation;
mod stored;

pub use authorize::{Scope, allows, perform};
pub use operation::Operation;
pub use stored::{CurrentPolicy, Policy, Protection, install};
