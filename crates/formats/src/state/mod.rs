//! State files.

mod entries;
mod header;
mod legacy;
mod objects;
mod outputs;
mod snapshot;
pub mod surgery;
mod wiring;

pub use self::entries::entries;
pub use self::header::{Header, with_lineage, with_serial};
pub use self::objects::{Forgotten, forgotten};
pub use self::outputs::{only_outputs, remote_state_addresses};
pub(crate) use self::snapshot::without_instance_key;
pub use self::snapshot::{Object, Output, Snapshot, provider_source};
pub use self::wiring::{Wiring, wiring};
pub use crate::not_a_state::NotAState;
