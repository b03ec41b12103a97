//! What an approver is shown: the masked changes and risks of a plan. It does no I/O.

mod changes;
mod derive;
mod edit;
mod inputs;
mod masking;
mod ports;
mod risks;
mod sources;

pub use changes::change_kinds;
pub use derive::{Derived, derive};
pub use edit::review_edit;
pub use masking::{masked_again, shown, without_values};
pub use sources::{History, Sources};
