//! Keys and envelopes. `docs/design.md` gives the byte formats.
//!
//! A root key wraps a store key, which wraps a key per state, which wraps a key per piece of
//! content. Each role has its own type, and none can be printed or serialised.

mod compressed;
mod digest;
mod envelope;
pub mod files;
mod fingerprint;
mod key;
pub mod provider;
mod signing;
mod stream;

pub use compressed::Compressed;
pub use digest::{Checksum, ContentHash, hmac_sha256, sha256_hex};
pub use envelope::{Envelope, Kind};
pub use fingerprint::FingerprintKey;
pub use key::{ContentKey, OwnerKind, Slot, StateKey, StoreKey, random_hex};
pub use signing::{PublicKey, SigningKey};
pub use stream::StreamKey;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("wrong root key: it takes {needed} ({tried})")]
    WrongKey { needed: String, tried: String },
    #[error("the root key cannot be used ({0})")]
    KeyUnavailable(String),
    #[error("{0}")]
    Damaged(&'static str),
    #[error("it has format byte {0}, so it is damaged or from a newer statekeep")]
    UnknownFormat(u8),
    #[error("the system's cryptography or compression failed")]
    System,
}

/// The first byte of every wrapped key and every chunk.
const FORMAT: u8 = 1;

fn after_format_byte(sealed: &[u8]) -> Result<&[u8], Error> {
    match sealed.split_first() {
        Some((&FORMAT, rest)) => Ok(rest),
        Some((&other, _)) => Err(Error::UnknownFormat(other)),
        None => Err(Error::Damaged("a sealed value is empty")),
    }
}
