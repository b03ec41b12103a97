//! The key under which the server knows secrets without keeping them.

use zeroize::Zeroizing;

use crate::key::Secret;
use crate::{Error, StoreKey};

/// Random and wrapped by the store key, so fingerprints outlive a rotation.
pub struct FingerprintKey {
    hashing: Secret,
    sealing: Secret,
    multiplier: u64,
}

impl FingerprintKey {
    const CONTEXT: &str = "fingerprint-key";

    /// A new key, in the form in which it is stored.
    pub fn generate_under(store: &StoreKey) -> Result<Vec<u8>, Error> {
        store.wrap(&Secret::generate()?, Self::CONTEXT)
    }

    pub fn rewrap(from: &StoreKey, wrapped: &[u8], to: &StoreKey) -> Result<Vec<u8>, Error> {
        to.wrap(&from.open(wrapped, Self::CONTEXT)?, Self::CONTEXT)
    }

    pub fn open(store: &StoreKey, wrapped: &[u8]) -> Result<Self, Error> {
        let key = store.open(wrapped, Self::CONTEXT)?;
        let derive = |purpose| Secret(Zeroizing::new(blake3::derive_key(purpose, &*key.0)));
        let multiplier = derive("statekeep/1/tag").0.first_chunk().copied().ok_or(Error::System)?;
        Ok(Self {
            hashing: derive("statekeep/1/fingerprint"),
            sealing: derive("statekeep/1/findings"),
            multiplier: u64::from_le_bytes(multiplier) | 1,
        })
    }

    pub fn fingerprint(&self, secret: &[u8]) -> String {
        hex::encode(&blake3::keyed_hash(&self.hashing.0, secret).as_bytes()[..16])
    }

    /// Sixteen bits of a secret's first bytes: quick enough to try at every offset of a text, and
    /// too few to give the bytes back.
    pub fn tag(&self, start: [u8; 8]) -> u16 {
        (u64::from_le_bytes(start).wrapping_mul(self.multiplier) >> 48) as u16
    }

    /// For what is derived from content but holds no secret value, such as where one was found.
    pub fn seal(&self, record: &[u8], context: &str) -> Result<Vec<u8>, Error> {
        self.sealing.wrap(&zstd::bulk::compress(record, 1).map_err(|_| Error::System)?, context)
    }

    pub fn unseal(&self, sealed: &[u8], context: &str) -> Result<Vec<u8>, Error> {
        zstd::decode_all(&**self.sealing.open(sealed, context)?)
            .map_err(|_| Error::Damaged("it does not decompress"))
    }
}
