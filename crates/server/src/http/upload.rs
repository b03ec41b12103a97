//! Reading a request's body, within a limit and against its checksum.

use std::io;
use std::io::Read;
use std::mem::take;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use bytesize::ByteSize;
use futures_util::StreamExt;
use http_body::Body as _;
use http_body_util::BodyExt;
use md5::{Digest, Md5};
use statekeep_api::Code;
use statekeep_error::{Error, Kind, Result};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::io::StreamReader;

use crate::app::App;
use crate::blobs::upload::Upload;
use crate::load::{Budget, SMALL, Share, compute};
use crate::storage;

pub const STATE_ADVICE: &str = "Raise max_state_size on the server, or split the stack";
const SMALL_LIMIT: u64 = 64_000;
/// By how much gzip shrinks a state.
const USUAL_RATIO: u64 = 15;
/// Each is a second copy of up to 400 kB.
const UNHASHED_PIECES: usize = 32;
const STALL: Duration = Duration::from_secs(60);

/// A lock or a JSON request.
pub async fn small(request: Request) -> Result<Bytes> {
    read(request, SMALL_LIMIT, "Send less", None).await?.checked().await
}

pub async fn state(app: &App, request: Request) -> Result<Upload> {
    within(app, request, app.max_state_size).await
}

pub async fn within(app: &App, request: Request, limit: u64) -> Result<Upload> {
    read(request, limit, STATE_ADVICE, Some(&app.uploads)).await
}

/// For a body of any size, which is never held whole.
pub fn as_it_arrives(body: Body) -> storage::Reader {
    let pieces = futures_util::stream::unfold(body.into_data_stream(), async |mut body| {
        let piece = match tokio::time::timeout(STALL, body.next()).await {
            Ok(piece) => piece?.map_err(io::Error::other),
            Err(stalled) => Err(stalled.into()),
        };
        Some((piece, body))
    });
    Box::new(StreamReader::new(Box::pin(pieces.fuse())))
}

pub fn too_large(limit: u64, advice: &str) -> Error {
    let message =
        format!("the body is over the limit of {}. {advice}", ByteSize(limit).display().si());
    Error::new(Kind::TooLarge, Code::TooLarge, message)
}

async fn read(
    request: Request,
    limit: u64,
    advice: &str,
    budget: Option<&Budget>,
) -> Result<Upload> {
    let too_large = || too_large(limit, advice);
    let (parts, mut body) = request.into_parts();
    let gzipped = match parts.headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes()) {
        None | Some(b"identity") => false,
        Some(b"gzip") => true,
        Some(_) => {
            return Err(Error::invalid(
                Code::BadEncoding,
                "send the body plain or with Content-Encoding: gzip",
            ));
        }
    };
    let announced = body.size_hint().lower();
    if announced > limit {
        return Err(too_large());
    }

    let expected = body
        .size_hint()
        .exact()
        .map(|length| length.saturating_mul(if gzipped { USUAL_RATIO } else { 1 }));
    let mut untaken = budget;
    let mut share = Share::default();
    let mut stated = parts.headers.get("content-md5").cloned();
    let (pieces, checksum) = stated.take_if(|_| announced > SMALL as u64).map(check_md5).unzip();
    let mut content = Vec::new();
    loop {
        // A body that does not say its length counts as the largest, once it is no longer small.
        if let Some(budget) = untaken.take_if(|_| expected.is_some() || content.len() > SMALL) {
            share = budget.take(expected.unwrap_or(limit).min(limit)).await;
            content.reserve_exact(announced as usize);
        }
        let frame = match tokio::time::timeout(STALL, body.frame()).await {
            Ok(None) => break,
            Ok(Some(Ok(frame))) => frame,
            Ok(Some(Err(_))) | Err(_) => {
                let message = format!(
                    "the upload was cut or stalled after {} bytes; send it again",
                    content.len()
                );
                return Err(Error::invalid(Code::CutUpload, message));
            }
        };
        let Some(piece) = frame.data_ref() else { continue };
        if (content.len() + piece.len()) as u64 > limit {
            return Err(too_large());
        }
        if let Some(pieces) = &pieces {
            pieces.send(piece.clone()).await.map_err(Error::fault)?;
        }
        content.extend_from_slice(piece);
    }
    drop(pieces);
    if let Some(stated) = stated {
        content = compute(content.len(), move || {
            require_md5(&stated, Md5::new_with_prefix(&content)).map(|()| content)
        })
        .await??;
    }

    if gzipped {
        let compressed = Bytes::from(content);
        let inflate = async |most: u64| {
            let compressed = compressed.clone();
            tokio::task::spawn_blocking(move || gunzip(&compressed, most.saturating_add(1))).await?
        };
        let counted =
            (compressed.len() as u64).saturating_mul(USUAL_RATIO).max(SMALL as u64).min(limit);
        content = inflate(counted).await?;
        // It grows by more than is usual, so it counts as the largest.
        if content.len() as u64 > counted && counted < limit {
            drop((take(&mut content), take(&mut share)));
            if let Some(budget) = budget {
                share = budget.take(limit).await;
            }
            content = inflate(limit).await?;
        }
    }
    if content.len() as u64 > limit {
        Err(too_large())
    } else {
        Ok(Upload { checksum, ..Upload::new(content, share.into()) })
    }
}

fn require_md5(stated: &HeaderValue, md5: Md5) -> Result<()> {
    let message =
        "the body does not match its Content-MD5 checksum, so it changed on the way; send it again";
    let matches = *stated == BASE64_STANDARD.encode(md5.finalize());
    if matches { Ok(()) } else { Err(Error::invalid(Code::ChecksumMismatch, message)) }
}

/// MD5 is the slowest step of a write, so it runs beside the others, from the first piece on.
fn check_md5(stated: HeaderValue) -> (mpsc::Sender<Bytes>, JoinHandle<Result<()>>) {
    let (sender, mut pieces) = mpsc::channel::<Bytes>(UNHASHED_PIECES);
    let check = tokio::spawn(async move {
        let mut md5 = Md5::new();
        while let Some(piece) = pieces.recv().await {
            md5.update(piece);
            tokio::task::yield_now().await;
        }
        require_md5(&stated, md5)
    });
    (sender, check)
}

fn gunzip(compressed: &[u8], most: u64) -> Result<Vec<u8>> {
    let mut content = Vec::new();
    let read =
        flate2::bufread::MultiGzDecoder::new(compressed).take(most).read_to_end(&mut content);
    read.map(|_| content)
        .map_err(|_| Error::invalid(Code::BadEncoding, "the body is not whole gzip; send it again"))
}
