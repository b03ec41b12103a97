//! Reading, listing and removing states.

pub mod contents;
pub mod freeze;
pub mod masked;
pub mod overview;
pub mod preview;
pub mod read;
pub mod retention;
pub mod separation;
pub mod tree;
pub mod upstreams;
pub mod workspaces;
