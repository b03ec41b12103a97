//! The browser on the other side: its cookies and its session.

use std::net::IpAddr;
use std::time::Duration;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, Method, header};
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use statekeep_api::pages::Tab;
use statekeep_api::{Code, StatePath};
use statekeep_error::{Error, Kind, Result, unauthenticated};
use statekeep_policy::{Actor, Operation, Scope, allows};
use statekeep_seal::sha256_hex;

use super::forms::with_query;
use super::frame::Viewer;
use crate::app::App;
use crate::http::extract;
use crate::http::observe::Authenticated;
use crate::http::source::Source;
use crate::operations::authenticate::Presented;

pub const SESSION: &str = "session";

/// Any request for a page. A post from another site is refused here.
#[derive(Clone)]
pub struct Browser {
    /// The server's, as the browser sees it.
    pub origin: String,
    headers: HeaderMap,
    source: Option<IpAddr>,
    authenticated: Option<Authenticated>,
}

pub fn forged() -> Error {
    Error::new(
        Kind::Denied,
        Code::Forged,
        "the form came from another site, or is out of date; load the page again",
    )
}

impl FromRequestParts<App> for Browser {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let said = |name: &str| parts.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let scheme = if app.is_behind_tls { "https" } else { "http" };
        let origin = app
            .public_url
            .clone()
            .unwrap_or_else(|| format!("{scheme}://{}", said("host").unwrap_or_default()));
        let is_own = match said("sec-fetch-site") {
            Some(site) => site == "same-origin",
            None => said("origin").is_none_or(|from| from == origin),
        };
        if parts.method != Method::GET && !is_own {
            return Err(forged());
        }
        let source = parts.extensions.get().and_then(|Source(address)| *address);
        Ok(Self {
            origin,
            headers: parts.headers.clone(),
            source,
            authenticated: parts.extensions.get().cloned(),
        })
    }
}

impl Browser {
    /// The prefix keeps a sibling host from setting it.
    fn cookie_name(&self, name: &str) -> String {
        format!(
            "{}statekeep-{name}",
            if self.origin.starts_with("https:") { "__Host-" } else { "" }
        )
    }

    pub fn cookie(&self, name: &str) -> Option<&str> {
        let lines =
            self.headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut cookies =
            lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
        let wanted = self.cookie_name(name);
        cookies.find(|(name, _)| *name == wanted).map(|(_, value)| value)
    }

    /// Lax, so that a link from a chat or an identity provider arrives signed in.
    pub fn set_cookie(&self, name: &str, value: &str, life: Duration) -> (HeaderName, String) {
        let secure = if self.origin.starts_with("https:") { "; Secure" } else { "" };
        let name = self.cookie_name(name);
        let seconds = life.as_secs();
        (
            header::SET_COOKIE,
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
        )
    }

    pub async fn authenticate(&self, app: &App, secret: &str) -> Result<Actor> {
        let presented =
            Presented { secret: secret.trim().into(), source: self.source, session: None };
        extract::admit(app, presented, self.authenticated.as_ref()).await
    }

    pub async fn slow_down(&self, app: &App) {
        app.throttle.slow_down(self.source).await;
    }
}

/// A signed-in browser. Any other is sent to sign in, and then comes back.
#[derive(Clone)]
pub struct Session {
    pub actor: Actor,
    pub browser: Browser,
    /// Goes in each form, to show that a page of this session made it.
    pub proof: String,
    pub is_example: bool,
}

impl FromRequestParts<App> for Session {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Response> {
        let browser =
            Browser::from_request_parts(parts, app).await.map_err(Error::into_response)?;
        let secret = browser.cookie(SESSION).unwrap_or_default().to_owned();
        let actor = match secret.is_empty() {
            true => Err(unauthenticated("")),
            false => browser.authenticate(app, &secret).await,
        };
        match actor {
            Ok(actor) if actor.expired.is_none() => {
                let proof = sha256_hex(format!("form/{secret}").as_bytes());
                let session = Self { actor, browser, proof, is_example: app.is_example };
                if let Some(Viewer(slot)) = parts.extensions.get() {
                    slot.get_or_init(|| session.clone());
                }
                Ok(session)
            }
            Err(error) if error.kind != Kind::Unauthenticated => Err(error.into_response()),
            _ => {
                let here = parts.uri.path_and_query().filter(|_| parts.method == Method::GET);
                Err(Redirect::to(&with_query(
                    "/ui/sign-in",
                    &[("next", here.map_or("/ui/", |here| here.as_str()))],
                ))
                .into_response())
            }
        }
    }
}

impl Session {
    /// For what to offer. The operation itself decides.
    pub fn may(&self, operation: Operation, scope: Scope) -> bool {
        allows(&self.actor, operation, scope)
    }

    /// A link only if the viewer may follow it.
    pub fn link_to(&self, path: &StatePath) -> Markup {
        html! { @if self.may(Operation::Status, Scope::Path(path)) { a href=(Tab::Contents.of(path)) { (path) } } @else { (path) } }
    }
}
