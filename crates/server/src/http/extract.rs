//! Callers, queries and JSON bodies, with refusals in the API's own form.

use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, header};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use statekeep_api::{Code, SESSION_USER_PREFIX};
use statekeep_error::{Error, Kind, Result, unauthenticated};
use statekeep_policy::Actor;

use super::observe::Authenticated;
use super::source::Source;
use super::upload;
use crate::app::App;
use crate::operations::authenticate;
use crate::operations::authenticate::Presented;

const MAX_SESSION: usize = 64;

/// The authenticated caller. It comes before any extractor that reads the body.
pub struct Caller(pub Actor);

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Some((user, secret)) =
            parts.headers.get(header::AUTHORIZATION).and_then(user_and_secret)
        else {
            return Err(unauthenticated(
                "the request has no credentials. Send a token as a Bearer token, or as the Basic \
                 password; Terraform sends the password only if the user name is set too",
            ));
        };
        let session = user
            .strip_prefix(SESSION_USER_PREFIX)
            .filter(|id| {
                id.len() <= MAX_SESSION && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            })
            .map(String::from);
        let source = parts.extensions.get().and_then(|Source(address)| *address);
        admit(app, Presented { secret, source, session }, parts.extensions.get()).await.map(Self)
    }
}

/// Authenticates, slows down repeated failures, and names the caller for the request's log line.
pub async fn admit(app: &App, presented: Presented, slot: Option<&Authenticated>) -> Result<Actor> {
    let source = presented.source;
    let actor = authenticate::authenticate(app, presented).await;
    if actor.as_ref().is_err_and(|error| error.kind == Kind::Unauthenticated) {
        app.throttle.slow_down(source).await;
    }
    let actor = actor?;
    if let Some(Authenticated(slot)) = slot {
        slot.get_or_init(|| actor.clone());
    }
    Ok(actor)
}

fn user_and_secret(authorization: &HeaderValue) -> Option<(String, String)> {
    let (scheme, rest) = authorization.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some((String::new(), rest.trim().into()));
    }
    let encoded = scheme.eq_ignore_ascii_case("basic").then_some(rest.trim())?;
    let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    // A token holds no colon, but a user name may.
    let (user, secret) = decoded.rsplit_once(':')?;
    Some((user.into(), secret.trim().into()))
}

pub struct Params<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = Query::try_from_uri(&parts.uri);
        query
            .map(|Query(params)| Self(params))
            .map_err(|error| Error::invalid(Code::BadQuery, error.body_text()))
    }
}

pub struct Input<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Input<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        serde_json::from_slice(&upload::small(request).await?).map(Self).map_err(|error| {
            let message =
                format!("the body is not this route's JSON ({error}); see /api/v1/openapi.json");
            Error::invalid(Code::BadRequest, message)
        })
    }
}
