//! A request body on its way to being sealed.

use std::sync::Arc;

use bytes::Bytes;
use statekeep_error::Result;
use tokio::task::JoinHandle;

use super::Sealed;
use crate::load::{Counted, Share};

/// A body that has arrived whole, but whose checksum may still be under way.
pub struct Upload {
    pub content: Bytes,
    pub checksum: Option<JoinHandle<Result<()>>>,
    /// Its sender asks to replace a later serial or another lineage.
    pub forced: bool,
    pub share: Arc<Share>,
}

impl Upload {
    pub fn new(content: Vec<u8>, share: Arc<Share>) -> Self {
        Self {
            content: Bytes::from_owner(Counted(content, share.clone())),
            checksum: None,
            forced: false,
            share,
        }
    }
    pub async fn checked(self) -> Result<Bytes> {
        if let Some(checksum) = self.checksum {
            checksum.await??;
        }
        Ok(self.content)
    }

    /// A wrong checksum is reported first, since it explains whatever else is wrong.
    pub async fn sealed(self) -> Result<Sealed> {
        let sealed = Sealed::new(self.content.clone()).await;
        self.checked().await.and(sealed)
    }
}
