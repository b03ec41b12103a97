//! Content at rest: zstd inside AES-256-GCM, in chunks that cannot be dropped, reordered or moved.

use std::collections::VecDeque;

use aws_lc_rs::aead::{Aad, NONCE_LEN, Nonce};

use crate::compressed::{Compressed, compress};
use crate::key::aad;
use crate::{ContentKey, Error, FORMAT, after_format_byte, random_hex};

/// Compressed bytes per chunk. Databases handle a few MB per value well and hundreds badly.
const CHUNK: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    State,
    Plan,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::State => "state",
            Self::Plan => "plan",
        }
    }
}

#[derive(Clone)]
pub struct Envelope {
    pub kind: Kind,
    pub id: String,
    pub chunks: Vec<Vec<u8>>,
}

/// A key seals one envelope only, so a counter is a safe nonce.
pub(crate) fn nonce(index: usize, is_last: bool) -> Nonce {
    let mut nonce = [0; NONCE_LEN];
    nonce[3..11].copy_from_slice(&(index as u64).to_be_bytes());
    nonce[11] = u8::from(is_last);
    Nonce::assume_unique_for_key(nonce)
}

impl Envelope {
    /// Seals `content` under a new key, and proves that the result opens to the same bytes.
    pub fn seal(kind: Kind, content: &[u8]) -> Result<(Self, ContentKey), Error> {
        let key = ContentKey::generate()?;
        let cipher = key.key.cipher()?;
        let mut envelope = Self { kind, id: random_hex::<16>()?, chunks: Vec::new() };
        let compressed = compress(content).map_err(|_| Error::System)?;
        let count = compressed.len().div_ceil(CHUNK);
        for (index, piece) in compressed.chunks(CHUNK).enumerate() {
            let mut chunk = Vec::with_capacity(1 + piece.len() + cipher.algorithm().tag_len());
            chunk.push(FORMAT);
            chunk.extend_from_slice(piece);
            let tag = cipher
                .seal_in_place_separate_tag(
                    nonce(index, index + 1 == count),
                    envelope.aad(),
                    &mut chunk[1..],
                )
                .map_err(|_| Error::System)?;
            chunk.extend_from_slice(tag.as_ref());
            envelope.chunks.push(chunk);
        }
        drop(compressed);
        match envelope.clone().unseal(&key, content.len()).and_then(|opened| opened.equals(content))
        {
            Ok(true) => Ok((envelope, key)),
            _ => Err(Error::System),
        }
    }

    /// Returns nothing until every chunk has authenticated. `size` is the content's length.
    pub fn unseal(self, key: &ContentKey, size: usize) -> Result<Compressed, Error> {
        let cipher = key.key.cipher()?;
        let count = self.chunks.len();
        let context = self.aad();
        let mut pieces = VecDeque::new();
        for (index, mut chunk) in self.chunks.into_iter().enumerate() {
            after_format_byte(&chunk)?;
            let opened = cipher.open_within(
                nonce(index, index + 1 == count),
                Aad::from(context.as_ref()),
                &mut chunk,
                1..,
            );
            let length =
                opened.map_err(|_| Error::Damaged("its content fails authentication"))?.len();
            chunk.truncate(length);
            pieces.push_back(chunk);
        }
        Compressed::new(pieces, size)
    }

    pub fn open(self, key: &ContentKey, size: usize) -> Result<Vec<u8>, Error> {
        self.unseal(key, size)?.whole()
    }

    fn aad(&self) -> Aad<String> {
        aad(&format!("content/{}/{}", self.kind.name(), self.id))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn three_chunks() -> Vec<u8> {
        let mut content = vec![0; 2 * CHUNK + 1000];
        aws_lc_rs::rand::fill(&mut content).unwrap();
        content
    }

    #[test]
    fn content_of_any_size_comes_back() {
        for (content, chunks) in [(Vec::new(), 1), (b"{}".to_vec(), 1), (three_chunks(), 3)] {
            let (envelope, key) = Envelope::seal(Kind::State, &content).unwrap();
            assert_eq!(envelope.chunks.len(), chunks);
            assert!(envelope.clone().open(&key, content.len()).unwrap() == content);
            assert!(envelope.open(&key, usize::MAX).is_err());
        }
    }

    #[test]
    fn every_alteration_is_refused() {
        let content = three_chunks();
        let (envelope, key) = Envelope::seal(Kind::State, &content).unwrap();
        let alterations: [fn(&mut Envelope); 9] = [
            |e| e.chunks[1][500] ^= 1,
            |e| e.chunks[0][0] = 2,
            |e| e.chunks.swap(0, 1),
            |e| e.chunks.truncate(2),
            |e| e.chunks.clear(),
            |e| e.chunks[2].truncate(4),
            |e| e.chunks.push(e.chunks[2].clone()),
            |e| e.kind = Kind::Plan,
            |e| e.id.push('0'),
        ];
        for (number, alter) in alterations.into_iter().enumerate() {
            let mut altered = envelope.clone();
            alter(&mut altered);
            assert!(altered.unseal(&key, content.len()).is_err(), "alteration {number}");
        }
    }
}
