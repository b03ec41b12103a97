//! Replies that carry a state.

use axum::Extension;
use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};

use crate::blobs::Download;
use crate::load::SMALL;

pub fn state_file(content: impl IntoResponse) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], content).into_response()
}

/// On a reply that gzip would only slow down.
#[derive(Clone)]
pub struct Incompressible;

impl IntoResponse for Download {
    /// Its length goes first, so a client cannot take a part for the whole.
    fn into_response(self) -> Response {
        let Self { content, share } = self;
        let length = [(header::CONTENT_LENGTH, content.size())];
        let mark =
            (content.size() > SMALL && !content.has_shrunk()).then_some(Extension(Incompressible));
        let pieces = content.inspect(move |_| {
            let _held = &share;
        });
        (length, mark, Body::from_stream(futures_util::stream::iter(pieces))).into_response()
    }
}
