//! `terraform login` and `tofu login`: OAuth's authorisation code flow with PKCE.

use std::ops::RangeInclusive;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;
use serde::Deserialize;
use serde_json::{Value, json};
use statekeep_api::Code;
use statekeep_error::{Error, Result};

use super::forms::{Form, NoFields, Posted, with_query};
use super::frame::bare_page;
use super::session::{Browser, Session};
use crate::app::App;
use crate::http::extract::Params;
use crate::identity::sessions;

pub const AUTHORIZE: &str = "/ui/authorize";
pub const TOKEN: &str = "/oauth/token";
const CLIENT: &str = "terraform-cli";
const PORTS: RangeInclusive<u16> = 10000..=10099;

pub fn description() -> Value {
    json!({ "client": CLIENT, "grant_types": ["authz_code"], "authz": AUTHORIZE, "token": TOKEN, "ports": [PORTS.start(), PORTS.end()] })
}

#[derive(Deserialize)]
pub struct Request {
    client_id: String,
    response_type: String,
    redirect_uri: String,
    state: String,
    code_challenge: String,
    code_challenge_method: String,
}

impl Request {
    /// The code goes to the browser's own machine, and nowhere else.
    fn check(&self) -> Result<()> {
        let is_local = PORTS
            .into_iter()
            .any(|port| self.redirect_uri == format!("http://localhost:{port}/login"));
        let asked = (
            &*self.client_id,
            &*self.response_type,
            &*self.code_challenge_method,
            self.code_challenge.len(),
        );
        match is_local && asked == (CLIENT, "code", "S256", 43) {
            true => Ok(()),
            false => Err(Error::invalid(
                Code::BadLogin,
                "this address is not one that `terraform login` or `tofu login` made; run the command again",
            )),
        }
    }
}

pub async fn ask(session: Session, Params(request): Params<Request>) -> Result<Response> {
    request.check()?;
    let actor = &session.actor;
    Ok(bare_page(
        "Log in Terraform or OpenTofu",
        html! {
            p {
                "A program on this machine asks to act as " strong { (actor.name) }
                @if let Some(end) = actor.expires_at { " until " (end) } "."
            }
            p { "Allow it only if you have just run " code { "terraform login" } " or " code { "tofu login" } ". If not, close this page." }
            (session.form("", &[], html! { button { "Allow" } }))
        },
    ))
}

pub async fn allow(
    State(app): State<App>,
    Params(request): Params<Request>,
    Posted(session, _): Posted<NoFields>,
) -> Result<Redirect> {
    request.check()?;
    let code =
        sessions::grant_code(&app, &session.actor, &request.code_challenge, &request.redirect_uri)
            .await?;
    Ok(Redirect::to(&with_query(
        &request.redirect_uri,
        &[("code", &code), ("state", &request.state)],
    )))
}

#[derive(Deserialize)]
pub struct Redemption {
    code: String,
    code_verifier: String,
    redirect_uri: String,
}

pub async fn token(
    State(app): State<App>,
    client: Browser,
    Form(sent): Form<Redemption>,
) -> Result<Response> {
    let Some(token) =
        sessions::redeem(&app, &sent.code, &sent.code_verifier, &sent.redirect_uri).await?
    else {
        client.slow_down(&app).await;
        let refusal = json!({ "error": "invalid_grant", "error_description": "the code is wrong, used or too old; log in again" });
        return Ok((StatusCode::BAD_REQUEST, Json(refusal)).into_response());
    };
    Ok(Json(json!({ "access_token": token, "token_type": "bearer" })).into_response())
}
