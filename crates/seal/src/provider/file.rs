//! A root key in a file, as 64 hex digits.

use std::io;
use std::path::Path;

use zeroize::Zeroizing;

use super::KeyProvider;
use crate::Error;
use crate::files::{IfExists, write_private};
use crate::key::Secret;

pub struct FileKey {
    key: Secret,
    id: String,
}

#[derive(Debug, thiserror::Error)]
pub enum FileKeyError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it does not hold 64 hex digits, as `openssl rand -hex 32` prints them")]
    Malformed,
    #[error(transparent)]
    Seal(#[from] Error),
}

impl FileKey {
    /// Never replaces an existing file.
    pub fn create(path: &Path) -> Result<Self, FileKeyError> {
        let key = Secret::generate()?;
        let text = Zeroizing::new(hex::encode(key.0.as_slice()) + "\n");
        write_private(path, text.as_bytes(), IfExists::Fail)?;
        Ok(Self::new(key))
    }

    pub fn load(path: &Path) -> Result<Self, FileKeyError> {
        let bytes = Zeroizing::new(std::fs::read(path)?);
        let text = statekeep_formats::text::decode(&bytes).map_err(|_| FileKeyError::Malformed)?;
        let mut key = Secret(Zeroizing::new([0; 32]));
        hex::decode_to_slice(text.trim(), &mut *key.0).map_err(|_| FileKeyError::Malformed)?;
        Ok(Self::new(key))
    }

    fn new(key: Secret) -> Self {
        let name = blake3::derive_key("statekeep/1/root-key-id", &*key.0);
        Self { key, id: format!("file:{}", hex::encode(&name[..8])) }
    }
}

#[async_trait::async_trait]
impl KeyProvider for FileKey {
    fn key_id(&self) -> &str {
        &self.id
    }

    async fn wrap(&self, plain: &[u8], context: &str) -> Result<Vec<u8>, Error> {
        self.key.wrap(plain, context)
    }

    async fn open(&self, wrapped: &[u8], context: &str) -> Result<Zeroizing<Vec<u8>>, Error> {
        self.key.open(wrapped, context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StateKey;
    use crate::provider::RootKey;

    fn root() -> RootKey {
        RootKey::new(FileKey::new(Secret::generate().unwrap()))
    }

    #[test]
    fn a_key_file_is_never_replaced_and_survives_an_editor() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("root.key");
        let id = FileKey::create(&path).unwrap().id;
        assert!(FileKey::create(&path).is_err());
        let digits = std::fs::read_to_string(&path).unwrap();
        std::fs::write(&path, format!("\u{feff}{}\r\n", digits.trim())).unwrap();
        assert_eq!(FileKey::load(&path).unwrap().id, id);
        std::fs::write(&path, &digits[..62]).unwrap();
        assert!(matches!(FileKey::load(&path), Err(FileKeyError::Malformed)));
    }

    #[tokio::test]
    async fn a_wrong_key_is_told_from_damage() {
        let (right, wrong) = (root(), root());
        let mut check = right.new_check_value().await.unwrap();
        right.check(&check).await.unwrap();
        assert!(matches!(wrong.check(&check).await, Err(Error::WrongKey { .. })));
        check.bytes[20] ^= 1;
        assert!(matches!(right.check(&check).await, Err(Error::Damaged(_))));
    }

    #[tokio::test]
    async fn a_state_key_opens_only_for_its_path() {
        let root = root();
        let wrapped = StateKey::generate().unwrap().wrap_under(&root, "prod/net").await.unwrap();
        assert!(StateKey::open(&root, &wrapped, "prod/net").await.is_ok());
        assert!(StateKey::open(&root, &wrapped, "prod/dns").await.is_err());
    }
}
