//! Reading a request's body, within a limit and against its checksum.

use std::io::Read;
use std::time::Duration;

use axum::extract::Request;
use axum::http::header;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use bytesize::ByteSize;
use http_body::Body as _;
use http_body_util::BodyExt;
use md5::{Digest, Md5};

use crate::error::{Error, Kind, Result};

const SMALL_LIMIT: u64 = 64_000;
const STALL: Duration = Duration::from_secs(60);

/// A lock or a JSON request.
pub async fn small(request: Request) -> Result<Bytes> {
    read(request, SMALL_LIMIT, "Send less").await
}

pub async fn state(request: Request, limit: u64) -> Result<Bytes> {
    read(request, limit, "Raise max_state_size on the server, or split the stack").await
}

async fn read(request: Request, limit: u64, advice: &str) -> Result<Bytes> {
    let too_large = || {
        let message =
            format!("the body is over the limit of {}. {advice}", ByteSize(limit).display().si());
        Error::new(Kind::TooLarge, "too_large", message)
    };
    let (parts, mut body) = request.into_parts();
    let gzipped = match parts.headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes()) {
        None | Some(b"identity") => false,
        Some(b"gzip") => true,
        Some(_) => {
            return Err(Error::invalid(
                "bad_encoding",
                "send the body plain or with Content-Encoding: gzip",
            ));
        }
    };
    let announced = body.size_hint().lower();
    if announced > limit {
        return Err(too_large());
    }

    let mut checksum = parts.headers.get("content-md5").map(|stated| (stated, Md5::new()));
    let mut content = Vec::with_capacity(announced as usize);
    loop {
        let frame = match tokio::time::timeout(STALL, body.frame()).await {
            Ok(None) => break,
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(_))) | Err(_) => {
                let message = format!(
                    "the upload was cut or stalled after {} bytes; send it again",
                    content.len()
                );
                return Err(Error::invalid("cut_upload", message));
            }
        };
        let Some(piece) = frame.data_ref() else { continue };
        if (content.len() + piece.len()) as u64 > limit {
            return Err(too_large());
        }
        // MD5 is the slowest step of a write, so it runs while the rest arrives.
        checksum.iter_mut().for_each(|(_, md5)| md5.update(piece));
        content.extend_from_slice(piece);
    }
    if checksum.is_some_and(|(stated, md5)| *stated != BASE64_STANDARD.encode(md5.finalize())) {
        let message = "the body does not match its Content-MD5 checksum, so it changed on the way; send it again";
        return Err(Error::invalid("checksum_mismatch", message));
    }

    if gzipped {
        content = tokio::task::spawn_blocking(move || gunzip(&content, limit.saturating_add(1)))
            .await??;
    }
    if content.len() as u64 > limit { Err(too_large()) } else { Ok(content.into()) }
}

fn gunzip(compressed: &[u8], most: u64) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let read =
        flate2::bufread::MultiGzDecoder::new(compressed).take(most).read_to_end(&mut content);
    read.map(|_| content)
        .map_err(|_| Error::invalid("bad_encoding", "the body is not whole gzip; send it again"))
}
