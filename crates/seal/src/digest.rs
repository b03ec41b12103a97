//! Hashes of content.

/// The unsalted BLAKE3 hash of content. It would confirm a guess, so it is never stored.
#[derive(Clone, Copy)]
pub struct ContentHash(pub(crate) blake3::Hash);

impl ContentHash {
    pub fn of(content: &[u8]) -> Self {
        Self(blake3::hash(content))
    }
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, bytes))
}
