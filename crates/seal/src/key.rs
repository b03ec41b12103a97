//! Symmetric keys, and wrapping one under another.

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use zeroize::Zeroizing;

use crate::{ContentHash, Error, FORMAT, after_format_byte};

/// From the kernel. aws-lc's own generator takes a tenth of a second to seed, in every process.
pub(crate) fn random<const N: usize>() -> Result<[u8; N], Error> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|_| Error::System)?;
    Ok(bytes)
}

/// `N` bytes from the system's generator, as hex.
pub fn random_hex<const N: usize>() -> Result<String, Error> {
    Ok(hex::encode(random::<N>()?))
}

pub(crate) struct Secret(pub(crate) Zeroizing<[u8; 32]>);

impl Secret {
    pub(crate) fn generate() -> Result<Self, Error> {
        Ok(Self(Zeroizing::new(random()?)))
    }

    pub(crate) fn from_slice(bytes: &[u8]) -> Result<Self, Error> {
        let bytes = bytes.try_into().map_err(|_| Error::Damaged("a key has the wrong length"))?;
        Ok(Self(Zeroizing::new(bytes)))
    }

    pub(crate) fn cipher(&self) -> Result<LessSafeKey, Error> {
        Ok(LessSafeKey::new(UnboundKey::new(&AES_256_GCM, &*self.0).map_err(|_| Error::System)?))
    }

    pub(crate) fn wrap(&self, plain: &[u8], context: &str) -> Result<Vec<u8>, Error> {
        let nonce = random::<NONCE_LEN>()?;
        let mut body = Zeroizing::new(plain.to_vec());
        let tag = self
            .cipher()?
            .seal_in_place_separate_tag(
                Nonce::assume_unique_for_key(nonce),
                aad(context),
                &mut body,
            )
            .map_err(|_| Error::System)?;
        Ok([&[FORMAT], &nonce[..], &body, tag.as_ref()].concat())
    }

    pub(crate) fn open(&self, wrapped: &[u8], context: &str) -> Result<Zeroizing<Vec<u8>>, Error> {
        let damaged = || Error::Damaged("its wrapped key fails authentication");
        let (nonce, body) = after_format_byte(wrapped)?.split_first_chunk().ok_or_else(damaged)?;
        let mut body = Zeroizing::new(body.to_vec());
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let length = self
            .cipher()?
            .open_in_place(nonce, aad(context), &mut body)
            .map_err(|_| damaged())?
            .len();
        body.truncate(length);
        Ok(body)
    }
}

/// Binds a ciphertext to the format and to the one place where it belongs.
pub(crate) fn aad(context: &str) -> Aad<String> {
    Aad::from(format!("statekeep/{FORMAT}/{context}"))
}

/// Wraps the keys of the states and of the server. It stands between them and the root key, so
/// that a key service is asked once per cache period and not once per state.
pub struct StoreKey(pub(crate) Secret);

impl StoreKey {
    pub(crate) fn wrap(&self, key: &Secret, context: &str) -> Result<Vec<u8>, Error> {
        self.0.wrap(&*key.0, context)
    }

    pub(crate) fn open(&self, wrapped: &[u8], context: &str) -> Result<Secret, Error> {
        Secret::from_slice(&self.0.open(wrapped, context)?)
    }
}

/// Each shelf of a state numbers its content from 1.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum OwnerKind {
    Version,
    Quarantined,
    Plan,
}

impl OwnerKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Version => "version",
            Self::Quarantined => "quarantined",
            Self::Plan => "plan",
        }
    }
}

/// Where a piece of content is filed.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub owner_kind: OwnerKind,
    pub path: &'a str,
    pub number: i64,
}

impl Slot<'_> {
    fn context(self) -> String {
        format!("content-key/{}/{}/{}", self.owner_kind.name(), self.number, self.path)
    }
}

/// Wraps the content keys of one state.
pub struct StateKey(Secret);

impl StateKey {
    pub fn generate() -> Result<Self, Error> {
        Secret::generate().map(Self)
    }

    fn context(path: &str) -> String {
        format!("state-key/{path}")
    }

    pub fn wrap_under(&self, store: &StoreKey, path: &str) -> Result<Vec<u8>, Error> {
        store.wrap(&self.0, &Self::context(path))
    }

    pub fn open(store: &StoreKey, wrapped: &[u8], path: &str) -> Result<Self, Error> {
        store.open(wrapped, &Self::context(path)).map(Self)
    }

    pub fn wrap_content_key(&self, key: &ContentKey, slot: Slot) -> Result<Vec<u8>, Error> {
        self.0.wrap(&Zeroizing::new([&key.key.0[..], &key.salt.0[..]].concat()), &slot.context())
    }

    pub fn open_content_key(&self, wrapped: &[u8], slot: Slot) -> Result<ContentKey, Error> {
        let both = self.0.open(wrapped, &slot.context())?;
        let (key, salt) = both.split_at(both.len() / 2);
        Ok(ContentKey { key: Secret::from_slice(key)?, salt: Secret::from_slice(salt)? })
    }
}

/// Seals one piece of content. The salt of its digest travels with it, so destroying the key
/// also makes the digest in the audit log meaningless.
pub struct ContentKey {
    pub(crate) key: Secret,
    salt: Secret,
}

impl ContentKey {
    pub(crate) fn generate() -> Result<Self, Error> {
        Ok(Self { key: Secret::generate()?, salt: Secret::generate()? })
    }

    /// For the same content sealed again, whose digest in the audit log then still holds.
    pub fn with_salt_of(self, other: Self) -> Self {
        Self { salt: other.salt, ..self }
    }

    pub fn digest(&self, hash: ContentHash) -> String {
        blake3::keyed_hash(&self.salt.0, hash.0.as_bytes()).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_content_key_opens_only_in_its_own_slot() {
        let state_key = StateKey::generate().unwrap();
        let key = ContentKey::generate().unwrap();
        let slot = Slot { owner_kind: OwnerKind::Version, path: "prod/net", number: 3 };
        let wrapped = state_key.wrap_content_key(&key, slot).unwrap();
        let hash = ContentHash::of(b"state");
        assert_eq!(
            state_key.open_content_key(&wrapped, slot).unwrap().digest(hash),
            key.digest(hash)
        );
        for other in [
            Slot { number: 4, ..slot },
            Slot { path: "prod/dns", ..slot },
            Slot { owner_kind: OwnerKind::Quarantined, ..slot },
        ] {
            assert!(state_key.open_content_key(&wrapped, other).is_err());
        }
        assert!(StateKey::generate().unwrap().open_content_key(&wrapped, slot).is_err());
    }

    #[test]
    fn a_state_key_opens_only_for_its_path() {
        let store = StoreKey(Secret::generate().unwrap());
        let wrapped = StateKey::generate().unwrap().wrap_under(&store, "prod/net").unwrap();
        assert!(StateKey::open(&store, &wrapped, "prod/net").is_ok());
        assert!(StateKey::open(&store, &wrapped, "prod/dns").is_err());
    }

    #[test]
    fn equal_content_has_unrelated_digests() {
        let digest = || ContentKey::generate().unwrap().digest(ContentHash::of(b"state"));
        assert_ne!(digest(), digest());
    }
}
