//! Root keys. A root key only wraps and opens store keys, so it can stay inside a key service.

mod file;

use std::sync::Arc;
use std::time::Duration;

pub use file::{FileKey, FileKeyError};
use zeroize::Zeroizing;

use crate::key::Secret;
use crate::{Error, StoreKey};

/// Callers wait this long for a key service, at most.
const TIMEOUT: Duration = Duration::from_secs(10);
const CHECKSUM: usize = 16;

/// Why a provider did not do as asked. The text is shown, so it holds no credential.
pub enum Refusal {
    /// Its key is not the one that wrapped the value.
    OtherKey(String),
    /// Its key is disabled, forbidden, missing or out of reach.
    Unavailable(String),
}

#[async_trait::async_trait]
pub trait KeyProvider: Send + Sync {
    /// Where the key is, for messages.
    fn place(&self) -> String;

    /// The file that holds the key, or the secret that gives the use of it.
    fn file(&self) -> Option<std::path::PathBuf> {
        None
    }

    /// Returns the id of the key used, down to its version, and the ciphertext.
    async fn wrap(&self, plain: &[u8]) -> Result<(String, Vec<u8>), Refusal>;

    /// `id` is what some provider's `wrap` returned.
    async fn open(&self, id: &str, wrapped: &[u8]) -> Result<Zeroizing<Vec<u8>>, Refusal>;
}

/// A store key as it is stored. Key services give one error for a wrong key and for damage, so
/// the bytes end in a checksum that tells the two apart.
#[derive(Clone, PartialEq, Eq)]
pub struct RootWrapped {
    pub root_key: String,
    pub bytes: Vec<u8>,
}

fn checksum(root_key: &str, ciphertext: &[u8]) -> Vec<u8> {
    let hash = blake3::hash(&[root_key.as_bytes(), b"\0", ciphertext].concat());
    hash.as_bytes()[..CHECKSUM].into()
}

impl RootWrapped {
    fn ciphertext(&self) -> Result<&[u8], Error> {
        let (ciphertext, stated) = self.bytes.split_at(self.bytes.len().saturating_sub(CHECKSUM));
        match stated == checksum(&self.root_key, ciphertext) {
            true => Ok(ciphertext),
            false => Err(Error::Damaged("its wrapped store key fails its checksum")),
        }
    }
}

/// The configured root keys. The first wraps; any may open.
pub struct RootKeys {
    current: Arc<dyn KeyProvider>,
    previous: Vec<Arc<dyn KeyProvider>>,
}

async fn in_time<T>(work: impl Future<Output = Result<T, Refusal>>) -> Result<T, Refusal> {
    let late = |_| Refusal::Unavailable(format!("no answer in {} seconds", TIMEOUT.as_secs()));
    tokio::time::timeout(TIMEOUT, work).await.map_err(late)?
}

impl RootKeys {
    pub fn new(current: Arc<dyn KeyProvider>, previous: Vec<Arc<dyn KeyProvider>>) -> Self {
        Self { current, previous }
    }

    pub fn place(&self) -> String {
        self.current.place()
    }

    /// It is opened again before it is returned: a right to wrap is not a right to open.
    pub async fn new_store_key(&self) -> Result<RootWrapped, Error> {
        let key = Secret::generate()?;
        let both_ways = async {
            let (id, ciphertext) = in_time(self.current.wrap(&*key.0)).await?;
            match in_time(self.current.open(&id, &ciphertext)).await?[..] == key.0[..] {
                true => Ok((id, ciphertext)),
                false => Err(Refusal::Unavailable("it does not open what it wrapped".into())),
            }
        };
        let (root_key, mut bytes) = both_ways.await.map_err(|refusal| {
            let (Refusal::OtherKey(cause) | Refusal::Unavailable(cause)) = refusal;
            Error::KeyUnavailable(format!("{}: {cause}", self.place()))
        })?;
        bytes.extend(checksum(&root_key, &bytes));
        Ok(RootWrapped { root_key, bytes })
    }

    /// Whether the key that wraps is also the one that opens this, or why that key cannot be asked.
    pub async fn is_current(&self, wrapped: &RootWrapped) -> Result<bool, String> {
        match Self::new(self.current.clone(), Vec::new()).open(wrapped).await {
            Err(Error::KeyUnavailable(cause)) => Err(cause),
            other => Ok(other.is_ok()),
        }
    }

    pub async fn open(&self, wrapped: &RootWrapped) -> Result<StoreKey, Error> {
        let ciphertext = wrapped.ciphertext()?;
        let mut others = Vec::new();
        let mut unavailable = Vec::new();
        for provider in [&self.current].into_iter().chain(&self.previous) {
            let (causes, cause) = match in_time(provider.open(&wrapped.root_key, ciphertext)).await
            {
                Ok(key) => return Secret::from_slice(&key).map(StoreKey),
                Err(Refusal::OtherKey(cause)) => (&mut others, cause),
                Err(Refusal::Unavailable(cause)) => (&mut unavailable, cause),
            };
            causes.push(format!("{}: {cause}", provider.place()));
        }
        Err(match unavailable.is_empty() {
            true => Error::WrongKey { needed: wrapped.root_key.clone(), tried: others.join("; ") },
            false => Error::KeyUnavailable(unavailable.join("; ")),
        })
    }
}

/// What follows `KIND:` in a key's id.
pub fn of_kind<'a>(id: &'a str, kind: &str) -> Result<&'a str, Refusal> {
    let rest = id.split_once(':').filter(|(found, _)| *found == kind).map(|(_, rest)| rest);
    rest.ok_or_else(|| Refusal::OtherKey("it is another kind of key".into()))
}
