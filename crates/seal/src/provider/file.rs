//! A root key in a file, as 64 hex digits. The file is read at each use, as a service is asked.

use std::io;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::{KeyProvider, Refusal, of_kind};
use crate::Error;
use crate::files::{IfExists, write_private};
use crate::key::Secret;

const KIND: &str = "file";
const CONTEXT: &str = "store-key";

#[derive(Clone)]
pub struct FileKey(pub PathBuf);

#[derive(Debug, thiserror::Error)]
pub enum FileKeyError {
    #[error("it is missing")]
    Missing,
    #[error(transparent)]
    Io(io::Error),
    #[error("it does not hold 64 hex digits, as `openssl rand -hex 32` prints them")]
    Malformed,
    #[error(transparent)]
    Seal(#[from] Error),
}

impl From<io::Error> for FileKeyError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::NotFound { Self::Missing } else { Self::Io(error) }
    }
}

fn load(file: &Path) -> Result<Secret, FileKeyError> {
    let bytes = Zeroizing::new(std::fs::read(file)?);
    let text = statekeep_formats::text::decode(&bytes).map_err(|_| FileKeyError::Malformed)?;
    let mut key = Secret(Zeroizing::new([0; 32]));
    hex::decode_to_slice(text.trim(), &mut *key.0).map_err(|_| FileKeyError::Malformed)?;
    Ok(key)
}

fn save(key: &Secret, file: &Path, if_exists: IfExists) -> Result<(), FileKeyError> {
    let text = Zeroizing::new(hex::encode(key.0.as_slice()) + "\n");
    Ok(write_private(file, text.as_bytes(), if_exists)?)
}

fn name(key: &Secret) -> String {
    hex::encode(&blake3::derive_key("statekeep/1/root-key-id", &*key.0)[..8])
}

fn unavailable(cause: impl ToString) -> Refusal {
    Refusal::Unavailable(cause.to_string())
}

impl FileKey {
    /// Never replaces an existing file.
    pub fn create(&self) -> Result<(), FileKeyError> {
        save(&Secret::generate()?, &self.0, IfExists::Fail)
    }

    /// Puts a new key in the file, once the old one is safe beside it.
    pub fn renew(&self) -> Result<(), FileKeyError> {
        let old = load(&self.0)?;
        save(&old, &self.beside(&name(&old)), IfExists::Replace)?;
        save(&Secret::generate()?, &self.0, IfExists::Replace)
    }

    /// Copies the key with this id to `other`, or beside it if that holds another. Returns whether
    /// this has the key.
    pub fn copy_to(&self, id: &str, other: &Self) -> Result<bool, FileKeyError> {
        let Ok(key) = self.find(id) else { return Ok(false) };
        if other.find(id).is_err() {
            let file = if other.0.exists() { other.beside(&name(&key)) } else { other.0.clone() };
            save(&key, &file, IfExists::Fail)?;
        }
        Ok(true)
    }

    /// The same, for the key that is in this very file.
    pub fn copy_own_to(&self, other: &Self) -> Result<(), FileKeyError> {
        self.copy_to(&format!("{KIND}:{}", name(&load(&self.0)?)), other).map(drop)
    }

    fn beside(&self, name: &str) -> PathBuf {
        self.0.with_added_extension(name)
    }

    fn find(&self, id: &str) -> Result<Secret, Refusal> {
        let wanted = of_kind(id, KIND)?;
        // An id may come from an archive, and must not choose the path.
        let is_name = wanted.bytes().all(|byte| byte.is_ascii_hexdigit());
        let earlier = is_name.then(|| load(&self.beside(wanted)).ok()).flatten();
        let key = earlier.filter(|key| name(key) == wanted).map_or_else(|| load(&self.0), Ok);
        let key = key.map_err(unavailable)?;
        match name(&key) {
            found if found == wanted => Ok(key),
            found => Err(Refusal::OtherKey(format!("it holds {KIND}:{found}"))),
        }
    }
}

#[async_trait::async_trait]
impl KeyProvider for FileKey {
    fn place(&self) -> String {
        self.0.display().to_string()
    }

    fn file(&self) -> Option<PathBuf> {
        Some(self.0.clone())
    }

    async fn wrap(&self, plain: &[u8]) -> Result<(String, Vec<u8>), Refusal> {
        let key = load(&self.0).map_err(unavailable)?;
        Ok((format!("{KIND}:{}", name(&key)), key.wrap(plain, CONTEXT).map_err(unavailable)?))
    }

    async fn open(&self, id: &str, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, Refusal> {
        self.find(id)?.open(wrapped, CONTEXT).map_err(|cause| Refusal::OtherKey(cause.to_string()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provider::RootKeys;

    fn created(file: PathBuf) -> (FileKey, RootKeys) {
        let key = FileKey(file);
        key.create().unwrap();
        (key.clone(), RootKeys::new(std::sync::Arc::new(key), Vec::new()))
    }

    #[test]
    fn a_key_file_is_never_replaced_and_survives_an_editor() {
        let folder = tempfile::tempdir().unwrap();
        let (key, _) = created(folder.path().join("root.key"));
        let id = name(&load(&key.0).unwrap());
        assert!(key.create().is_err());
        let digits = std::fs::read_to_string(&key.0).unwrap();
        std::fs::write(&key.0, format!("\u{feff}{}\r\n", digits.trim())).unwrap();
        assert_eq!(name(&load(&key.0).unwrap()), id);
        std::fs::write(&key.0, &digits[..62]).unwrap();
        assert!(matches!(load(&key.0), Err(FileKeyError::Malformed)));
    }

    #[tokio::test]
    async fn a_wrong_key_is_told_from_damage() {
        let folder = tempfile::tempdir().unwrap();
        let [(_, right), (_, wrong)] = ["a", "b"].map(|name| created(folder.path().join(name)));
        let mut wrapped = right.new_store_key().await.unwrap();
        assert!(right.open(&wrapped).await.is_ok());
        assert!(matches!(wrong.open(&wrapped).await, Err(Error::WrongKey { .. })));
        wrapped.bytes[20] ^= 1;
        assert!(matches!(right.open(&wrapped).await, Err(Error::Damaged(_))));
    }

    #[tokio::test]
    async fn a_renewed_file_still_opens_what_the_old_key_wrapped() {
        let folder = tempfile::tempdir().unwrap();
        let (file, keys) = created(folder.path().join("root.key"));
        let old = keys.new_store_key().await.unwrap();
        file.renew().unwrap();
        assert_ne!(keys.new_store_key().await.unwrap().root_key, old.root_key);
        assert!(keys.open(&old).await.is_ok());
    }
}
