//! Ed25519 keys for audit checkpoints.

use std::fmt;
use std::str::FromStr;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};

use crate::key::Secret;
use crate::{Error, StoreKey};

const PREFIX: &str = "ed25519:";

/// Random and wrapped by the store key, not derived from it, so it outlives a rotation.
pub struct SigningKey(Ed25519KeyPair);

impl SigningKey {
    const CONTEXT: &str = "signing-key";

    pub fn generate() -> Result<Self, Error> {
        Self::from_seed(&Secret::generate()?)
    }

    /// A new key, in the form in which it is stored.
    pub fn generate_under(store: &StoreKey) -> Result<Vec<u8>, Error> {
        store.wrap(&Secret::generate()?, Self::CONTEXT)
    }

    pub fn rewrap(from: &StoreKey, wrapped: &[u8], to: &StoreKey) -> Result<Vec<u8>, Error> {
        to.wrap(&from.open(wrapped, Self::CONTEXT)?, Self::CONTEXT)
    }

    pub fn open(store: &StoreKey, wrapped: &[u8]) -> Result<Self, Error> {
        Self::from_seed(&store.open(wrapped, Self::CONTEXT)?)
    }

    fn from_seed(seed: &Secret) -> Result<Self, Error> {
        Ed25519KeyPair::from_seed_unchecked(&*seed.0).map(Self).map_err(|_| Error::System)
    }

    pub fn public_key(&self) -> PublicKey {
        PublicKey(self.0.public_key().as_ref().to_vec())
    }

    /// The signature, as hex.
    pub fn sign(&self, message: &str) -> String {
        hex::encode(self.0.sign(message.as_bytes()))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PublicKey(Vec<u8>);

impl PublicKey {
    pub fn signed(&self, message: &str, signature: &str) -> bool {
        let key = UnparsedPublicKey::new(&ED25519, &self.0);
        hex::decode(signature).is_ok_and(|bytes| key.verify(message.as_bytes(), &bytes).is_ok())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{PREFIX}{}", hex::encode(&self.0))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a public key is `{PREFIX}` and 64 hex digits, as `statekeep audit public-key` prints it")]
pub struct NotAPublicKey;

impl FromStr for PublicKey {
    type Err = NotAPublicKey;

    fn from_str(text: &str) -> Result<Self, NotAPublicKey> {
        let bytes = text.trim().strip_prefix(PREFIX).and_then(|digits| hex::decode(digits).ok());
        bytes.filter(|bytes| bytes.len() == 32).map(Self).ok_or(NotAPublicKey)
    }
}
