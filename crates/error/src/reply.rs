//! The one place where errors become HTTP.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use statekeep_api::{ErrorReply, Problem};

use crate::{Error, Kind};

impl Error {
    pub fn status(&self) -> StatusCode {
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
    pub fn reply_with(self, body: impl serde::Serialize) -> Response {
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
        let error = Problem { code: self.code.to_string(), message: self.message.clone() };
        self.reply_with(ErrorReply { error })
    }
}
