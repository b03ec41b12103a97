//! Forms, and what a browser sends back from them.

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use serde::de::DeserializeOwned;
use statekeep_api::{Code, Glob, Invalid};
use statekeep_error::{Error, Result};
use statekeep_seal::sha256_hex;

use super::session::{Session, forged};
use crate::app::App;
use crate::http::upload;

type Fields = Vec<(String, String)>;

const PROOF: &str = "proof";

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::invalid(
        Code::BadRequest,
        format!("a field is missing or wrong ({cause}). Go back and check it"),
    )
}

/// A browser sends a field that was left blank as an empty one, and line breaks as CRLF.
fn filled(encoded: &[u8]) -> Result<Fields> {
    let fields: Fields = serde_urlencoded::from_bytes(encoded).map_err(unusable)?;
    let tidied = fields.into_iter().map(|(name, value)| (name, value.trim().replace("\r\n", "\n")));
    Ok(tidied.filter(|(_, value)| !value.is_empty()).collect())
}

fn read<T: DeserializeOwned>(fields: Fields) -> Result<T> {
    serde_urlencoded::from_str(&serde_urlencoded::to_string(fields).map_err(unusable)?)
        .map_err(unusable)
}

pub fn with_query(address: &str, query: &[(&str, &str)]) -> String {
    let given: Vec<_> = query.iter().filter(|(_, value)| !value.is_empty()).collect();
    match serde_urlencoded::to_string(given).unwrap_or_default() {
        query if query.is_empty() => address.into(),
        query => format!("{address}?{query}"),
    }
}

/// The query of a link or of a filter.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        read(filled(parts.uri.query().unwrap_or_default().as_bytes())?).map(Self)
    }
}

/// What is typed to filter by path. With no wildcard it means that path and all below it.
#[derive(serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Paths {
    pub typed: String,
    pub glob: Glob,
}

impl TryFrom<String> for Paths {
    type Error = Invalid;

    fn try_from(typed: String) -> Result<Self, Invalid> {
        let below = if typed.contains('*') { "" } else { "/**" };
        let glob = format!("{}{below}", typed.trim_matches('/')).trim_start_matches('/').parse()?;
        Ok(Self { typed, glob })
    }
}

pub fn paths_field(paths: Option<&Paths>) -> Markup {
    text_field("Path, folder or glob", "path", paths.map(|it| &*it.typed), "prod")
}

/// A form that is sent before there is a session.
pub struct Form<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Form<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        read(filled(&upload::small(request).await?)?).map(Self)
    }
}

/// A form that a page of this very session has made. Every change comes through here.
pub struct Posted<T>(pub Session, pub T);

#[derive(serde::Deserialize)]
pub struct NoFields {}

impl<T: DeserializeOwned> FromRequest<App> for Posted<T> {
    type Rejection = Response;

    async fn from_request(request: Request, app: &App) -> Result<Self, Response> {
        let (mut parts, body) = request.into_parts();
        let session = Session::from_request_parts(&mut parts, app).await?;
        let posted = async {
            let mut fields = filled(&upload::small(Request::from_parts(parts, body)).await?)?;
            let proof =
                fields.extract_if(.., |(name, _)| name == PROOF).last().ok_or_else(forged)?.1;
            // Hashed, so that the time taken says nothing of the proof.
            if sha256_hex(proof.as_bytes()) != sha256_hex(session.proof.as_bytes()) {
                return Err(forged());
            }
            Ok(Self(session, read(fields)?))
        };
        posted.await.map_err(IntoResponse::into_response)
    }
}

impl Session {
    /// An empty `action` posts to the page's own address.
    pub fn form(&self, action: &str, hidden: &[(&str, &dyn ToString)], content: Markup) -> Markup {
        html! {
            form method="post" action=[Some(action).filter(|action| !action.is_empty())] {
                input type="hidden" name=(PROOF) value=(self.proof);
                @for (name, value) in hidden { input type="hidden" name=(name) value=(value.to_string()); }
                (content)
            }
        }
    }
}

/// The end of an operator's form.
pub fn reason_and(button: &str) -> Markup {
    html! {
        label { "Reason, for the audit log" input name="reason" required maxlength="1000" autocomplete="off"; }
        button.danger { (button) }
    }
}

pub fn text_field(label: &str, name: &str, value: Option<&str>, example: &str) -> Markup {
    html! {
        label { (label) input name=(name) value=[value] placeholder=(example) autocapitalize="none" spellcheck="false"; }
    }
}

/// The first choice is for none.
pub fn choice(
    label: &str,
    name: &str,
    value: Option<&str>,
    none: &str,
    choices: &[&str],
) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { (none) }
                @for choice in choices { option selected[value == Some(*choice)] { (choice) } }
            }
        }
    }
}
