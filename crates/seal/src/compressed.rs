//! Content as one zstd frame, which can be inflated a piece at a time.

use std::cell::RefCell;
use std::collections::VecDeque;

use zstd::stream::raw::{Decoder, InBuffer, Operation, OutBuffer};

use crate::Error;

const LEVEL: i32 = 1;
/// Small enough to stay in the processor's cache until it is used.
const PIECE: usize = 128 << 10;
const DAMAGED: Error = Error::Damaged("its content does not decompress");

thread_local! {
    /// Setting one up takes as long as compressing a small state.
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
}

pub(crate) fn compress(content: &[u8]) -> std::io::Result<Vec<u8>> {
    COMPRESSOR.with_borrow_mut(|compressor| {
        compressor.set_compression_level(LEVEL)?;
        compressor.compress(content)
    })
}

/// Decrypted and authenticated. As an iterator it gives the content in pieces.
pub struct Compressed {
    pieces: VecDeque<Vec<u8>>,
    position: usize,
    decoder: Decoder<'static>,
    left: usize,
}

impl Compressed {
    pub(crate) fn new(pieces: VecDeque<Vec<u8>>, size: usize) -> Result<Self, Error> {
        let first = pieces.front().ok_or(Error::Damaged("its content is missing"))?;
        if zstd::zstd_safe::get_frame_content_size(first).ok().flatten() != Some(size as u64) {
            return Err(Error::Damaged("its content does not have the recorded size"));
        }
        Ok(Self {
            pieces,
            position: 0,
            decoder: Decoder::new().map_err(|_| Error::System)?,
            left: size,
        })
    }

    /// The bytes that are still to come.
    pub fn size(&self) -> usize {
        self.left
    }

    /// Whether compressing has saved a third, which it cannot on encrypted data in base64.
    pub fn has_shrunk(&self) -> bool {
        self.pieces.iter().map(Vec::len).sum::<usize>() <= self.left / 3 * 2
    }

    fn inflate(&mut self, length: usize) -> Result<Vec<u8>, Error> {
        let mut content = Vec::with_capacity(length);
        while content.len() < length {
            let piece = self.pieces.front().map_or(&[][..], Vec::as_slice);
            let mut input = InBuffer::around(&piece[self.position..]);
            let before = content.len();
            self.decoder
                .run(&mut input, &mut OutBuffer::around_pos(&mut content, before))
                .map_err(|_| DAMAGED)?;
            self.position += input.pos;
            if input.pos == 0 && content.len() == before {
                return Err(DAMAGED);
            }
            if self.position == piece.len() {
                self.pieces.pop_front();
                self.position = 0;
            }
        }
        self.left = self.left.checked_sub(content.len()).ok_or(DAMAGED)?;
        Ok(content)
    }

    pub fn whole(mut self) -> Result<Vec<u8>, Error> {
        self.inflate(self.left)
    }

    /// Piece by piece, so that it takes no second copy of the content.
    pub(crate) fn equals(self, mut expected: &[u8]) -> Result<bool, Error> {
        for piece in self {
            let Some(rest) = expected.strip_prefix(&*piece?) else { return Ok(false) };
            expected = rest;
        }
        Ok(expected.is_empty())
    }
}

impl Iterator for Compressed {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        (self.left > 0).then(|| self.inflate(self.left.min(PIECE)).inspect_err(|_| self.left = 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_inflates_across_any_split_and_a_cut_or_a_difference_shows() {
        let content = "a state ".repeat(50_000).into_bytes();
        let frame = compress(&content).unwrap();
        let open = |parts: &[&[u8]]| {
            Compressed::new(parts.iter().map(|part| part.to_vec()).collect(), content.len())
                .unwrap()
        };
        for at in 18..frame.len() {
            assert!(open(&[&frame[..at], &frame[at..]]).equals(&content).unwrap());
            assert!(open(&[&frame[..at]]).whole().is_err());
        }
        for other in [&content[1..], &[&content[..], b"!"].concat(), &content.to_ascii_uppercase()]
        {
            assert!(!open(&[&frame]).equals(other).unwrap());
        }
    }
}
