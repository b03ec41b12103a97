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

pub fn hmac_sha256(key: &[u8], message: &[u8]) -> Vec<u8> {
    use aws_lc_rs::hmac;
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().into()
}

/// BLAKE3 of what passes by, which shows damage without a key.
#[derive(Default)]
pub struct Checksum(blake3::Hasher);

impl Checksum {
    pub fn add(&mut self, bytes: &[u8]) {
        self.0.update(bytes);
    }

    pub fn so_far(&self) -> [u8; 32] {
        self.0.finalize().into()
    }
}
