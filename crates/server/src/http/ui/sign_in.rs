//! Signing in, through an identity provider or with a token.

use std::collections::HashMap;
use std::time::Duration;

use axum::extract::State;
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use maud::html;
use serde::{Deserialize, Serialize};
use statekeep_api::{Code, Time};
use statekeep_error::{Error, Result, unauthenticated};

use super::draft;
use super::forms::{Form, NoFields, Posted, with_query};
use super::frame::bare_page;
use super::session::{Browser, SESSION};
use crate::app::App;
use crate::http::extract::Params;
use crate::identity::{credentials, sessions};
use crate::oidc::provider::{Flow, Provider};

pub const CALLBACK: &str = "/ui/callback";
const UNDER_WAY: &str = "sign-in";
const TIME_TO_SIGN_IN: Duration = Duration::from_secs(600);
const LONGEST_NEXT: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct SignInParams {
    next: Option<String>,
    issuer: Option<String>,
}

impl SignInParams {
    /// Always a page of this server.
    fn next(&self) -> &str {
        let is_own = |next: &&str| {
            next.starts_with("/ui/")
                && next.len() <= LONGEST_NEXT
                && next.bytes().all(|byte| byte.is_ascii_graphic())
        };
        self.next.as_deref().filter(is_own).unwrap_or("/ui/")
    }
}

/// Kept sealed in a cookie, so that any replica can finish it and only this browser can.
#[derive(Serialize, Deserialize)]
struct UnderWay {
    params: SignInParams,
    flow: Flow,
    started_at: Time,
}

pub async fn form(State(app): State<App>, Params(params): Params<SignInParams>) -> Response {
    let issuers = credentials::login_issuers(&app).issuers;
    let content = html! {
        @for issuer in &issuers {
            a.button href=(with_query("/ui/sign-in/provider", &[("issuer", &issuer.name), ("next", params.next())])) { "Sign in with " (issuer.name) }
        }
        form method="post" action=(with_query("/ui/sign-in", &[("next", params.next())])) {
            label { "A statekeep token" input type="password" name="token" autocomplete="off" required; }
            button.quiet[!issuers.is_empty()] { "Sign in with the token" }
        }
        @if app.is_example { p.muted { "Use the link that " code { "statekeep demo" } " printed." } }
        @else if issuers.is_empty() { p.muted { "A new server has written one to " code { "admin.token" } " in its data folder." } }
    };
    bare_page("Sign in", content)
}

async fn enter(
    app: &App,
    browser: &Browser,
    secret: &str,
    params: &SignInParams,
) -> Result<Response> {
    let session = sessions::begin(app, &browser.authenticate(app, secret).await?).await?;
    let cookies = [
        browser.set_cookie(SESSION, &session.token, session.expires_at.remaining()),
        browser.set_cookie(UNDER_WAY, "", Duration::ZERO),
    ];
    Ok((AppendHeaders(cookies), Redirect::to(params.next())).into_response())
}

#[derive(Deserialize)]
pub struct Token {
    token: String,
}

pub async fn with_token(
    State(app): State<App>,
    browser: Browser,
    Params(params): Params<SignInParams>,
    Form(Token { token }): Form<Token>,
) -> Result<Response> {
    enter(&app, &browser, &token, &params).await
}

/// A secret in an address stays in the browser's history, so only a demo takes one.
pub async fn to_example(
    State(app): State<App>,
    browser: Browser,
    Params(Token { token }): Params<Token>,
) -> Result<Response> {
    if !app.is_example {
        return Err(unauthenticated("only a demo takes a token in a link; use the sign-in page"));
    }
    enter(&app, &browser, &token, &SignInParams { next: None, issuer: None }).await
}

fn refused(cause: anyhow::Error) -> Error {
    unauthenticated(format!("{cause:#}"))
}

async fn provider(app: &App, params: &SignInParams) -> Result<Provider> {
    let mut issuers = credentials::login_issuers(app).issuers.into_iter();
    let issuer = issuers.find(|issuer| Some(&issuer.name) == params.issuer.as_ref());
    let issuer = issuer.ok_or_else(|| {
        Error::invalid(Code::NoIssuer, "this server has no such identity provider")
    })?;
    Provider::discover(issuer).await.map_err(refused)
}

pub async fn to_provider(
    State(app): State<App>,
    browser: Browser,
    Params(params): Params<SignInParams>,
) -> Result<Response> {
    // Anyone can ask, and each costs a request to the provider.
    browser.slow_down(&app).await;
    let callback = format!("{}{CALLBACK}", browser.origin);
    let (address, flow) = provider(&app, &params).await?.begin(callback).map_err(refused)?;
    let params = SignInParams { next: Some(params.next().into()), ..params };
    let sealed = app.keys.seal(&UnderWay { params, flow, started_at: Time::now() }, UNDER_WAY)?;
    Ok((
        [browser.set_cookie(UNDER_WAY, &hex::encode(sealed), TIME_TO_SIGN_IN)],
        Redirect::to(address.as_str()),
    )
        .into_response())
}

pub async fn from_provider(
    State(app): State<App>,
    browser: Browser,
    Params(answer): Params<HashMap<String, String>>,
) -> Result<Response> {
    let sealed = browser.cookie(UNDER_WAY).and_then(|cookie| hex::decode(cookie).ok());
    let under_way = sealed.and_then(|sealed| app.keys.unseal::<UnderWay>(&sealed, UNDER_WAY).ok());
    let UnderWay { params, flow, .. } = under_way
        .filter(|it| it.started_at.age() < TIME_TO_SIGN_IN && it.flow.is_answered_by(&answer))
        .ok_or_else(|| unauthenticated("this browser did not begin that sign-in, or it took over 10 minutes; sign in again"))?;
    let id_token = provider(&app, &params).await?.finish(&flow, answer).await.map_err(refused)?;
    enter(&app, &browser, &id_token, &params).await
}

pub async fn sign_out(
    State(app): State<App>,
    Posted(session, _): Posted<NoFields>,
) -> Result<Response> {
    credentials::end(&app, &session.actor).await?;
    let browser = &session.browser;
    let cookies = [browser.set_cookie(SESSION, "", Duration::ZERO), draft::forget(browser)];
    Ok((AppendHeaders(cookies), Redirect::to("/ui/sign-in")).into_response())
}
