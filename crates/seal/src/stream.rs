//! A stream of any length, in sealed frames that cannot be dropped, reordered or cut off.

use crate::envelope::nonce;
use crate::key::{Secret, aad};
use crate::{Error, StoreKey};

const KEY_CONTEXT: &str = "stream-key";

/// One stream's key, and the place in it.
pub struct StreamKey {
    key: Secret,
    context: String,
    frames: usize,
}

impl StreamKey {
    /// A new key, in the form in which it is stored.
    pub fn generate_under(store: &StoreKey) -> Result<Vec<u8>, Error> {
        store.wrap(&Secret::generate()?, KEY_CONTEXT)
    }

    /// Every frame is bound to `header`, which can then stay in clear. A key seals one stream only.
    pub fn open(store: &StoreKey, wrapped: &[u8], header: &[u8]) -> Result<Self, Error> {
        let context = format!("stream/{}", crate::sha256_hex(header));
        Ok(Self { key: store.open(wrapped, KEY_CONTEXT)?, context, frames: 0 })
    }

    pub fn seal_next(&mut self, plain: &[u8], is_last: bool) -> Result<Vec<u8>, Error> {
        let mut frame = zstd::bulk::compress(plain, 1).map_err(|_| Error::System)?;
        self.key
            .cipher()?
            .seal_in_place_append_tag(nonce(self.frames, is_last), aad(&self.context), &mut frame)
            .map_err(|_| Error::System)?;
        self.frames += 1;
        Ok(frame)
    }

    pub fn open_next(&mut self, mut frame: Vec<u8>, is_last: bool) -> Result<Vec<u8>, Error> {
        let cipher = self.key.cipher()?;
        let compressed = cipher
            .open_in_place(nonce(self.frames, is_last), aad(&self.context), &mut frame)
            .map_err(|_| Error::Damaged("a part of it fails authentication"))?;
        self.frames += 1;
        zstd::decode_all(&*compressed).map_err(|_| Error::Damaged("it does not decompress"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_opens_only_in_its_place_under_its_header() {
        let store = StoreKey(Secret::generate().unwrap());
        let wrapped = StreamKey::generate_under(&store).unwrap();
        let key = |header: &[u8]| StreamKey::open(&store, &wrapped, header).unwrap();
        let mut sealing = key(b"header");
        let first = sealing.seal_next(b"one", false).unwrap();
        let last = sealing.seal_next(b"two", true).unwrap();
        assert!(key(b"other").open_next(first.clone(), false).is_err());
        assert!(key(b"header").open_next(first.clone(), true).is_err());
        assert!(key(b"header").open_next(last.clone(), true).is_err());
        let mut opening = key(b"header");
        assert_eq!(opening.open_next(first, false).unwrap(), b"one");
        assert_eq!(opening.open_next(last, true).unwrap(), b"two");
    }
}
