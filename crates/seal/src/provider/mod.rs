//! Root keys. A provider only wraps and opens other keys, so the root key can stay inside it.

mod file;

use zeroize::Zeroizing;

pub use file::{FileKey, FileKeyError};

use crate::Error;
use crate::key::Secret;

#[async_trait::async_trait]
pub trait KeyProvider: Send + Sync {
    /// Names the key without revealing it. It is stored beside all that the key wraps.
    fn key_id(&self) -> &str;

    /// `context` is authenticated: opening with another must fail.
    async fn wrap(&self, plain: &[u8], context: &str) -> Result<Vec<u8>, Error>;

    async fn open(&self, wrapped: &[u8], context: &str) -> Result<Zeroizing<Vec<u8>>, Error>;
}

#[derive(Clone, PartialEq, Eq)]
pub struct RootWrapped {
    pub key_id: String,
    pub bytes: Vec<u8>,
}

pub struct RootKey(Box<dyn KeyProvider>);

impl RootKey {
    const CHECK: &str = "check-value";

    pub fn new(provider: impl KeyProvider + 'static) -> Self {
        Self(Box::new(provider))
    }

    pub fn id(&self) -> &str {
        self.0.key_id()
    }

    /// A value to store, with which [`Self::check`] later recognises this key.
    pub async fn new_check_value(&self) -> Result<RootWrapped, Error> {
        self.wrap(&Secret::generate()?, Self::CHECK).await
    }

    pub async fn check(&self, check_value: &RootWrapped) -> Result<(), Error> {
        self.open(check_value, Self::CHECK).await.map(drop)
    }

    pub(crate) async fn wrap(&self, key: &Secret, context: &str) -> Result<RootWrapped, Error> {
        Ok(RootWrapped { key_id: self.id().into(), bytes: self.0.wrap(&*key.0, context).await? })
    }

    pub(crate) async fn open(&self, wrapped: &RootWrapped, context: &str) -> Result<Secret, Error> {
        if wrapped.key_id != self.id() {
            let (needed, configured) = (wrapped.key_id.clone(), self.id().into());
            return Err(Error::WrongKey { needed, configured });
        }
        Secret::from_slice(&self.0.open(&wrapped.bytes, context).await?)
    }
}
