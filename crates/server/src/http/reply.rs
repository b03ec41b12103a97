//! The one place where errors become HTTP.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use statekeep_api::{ErrorReply, Problem};

use crate::error::{Error, Kind};
use crate::keys::content::Download;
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

impl Error {
    pub(super) fn status(&self) -> StatusCode {
        match self.kind {
            Kind::Invalid => StatusCode::BAD_REQUEST,
            Kind::Unauthenticated => StatusCode::UNAUTHORIZED,
            Kind::Denied => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::WrongMethod => StatusCode::METHOD_NOT_ALLOWED,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::Locked => StatusCode::LOCKED,
            Kind::Gone => StatusCode::GONE,
            Kind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::TooMany => StatusCode::TOO_MANY_REQUESTS,
            Kind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Fault => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    /// The error rides along with the reply, for the request's log line.
    pub(super) fn reply_with(self, body: impl serde::Serialize) -> Response {
        let mut response = (self.status(), Json(body)).into_response();
        if self.kind == Kind::Unauthenticated {
            // Not Basic, which would have a browser ask for a token and then send it by itself.
            let challenge = HeaderValue::from_static("Bearer realm=\"statekeep\"");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        response.extensions_mut().insert(self);
        response
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let error = Problem { code: self.code.into(), message: self.message.clone() };
        self.reply_with(ErrorReply { error })
    }
}
