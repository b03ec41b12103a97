//! Rotating the keys, and verifying what they seal.

pub mod replace;
pub mod rotation;
pub mod status;
pub mod verify;
