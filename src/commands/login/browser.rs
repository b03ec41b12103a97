//! The authorisation code flow with PKCE, returning to a loopback port (RFC 8252).

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::Value;
use statekeep_seal::{random_hex, sha256_hex};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

use super::provider::{Provider, Refusal};
use crate::connect::variable;
use crate::output::note;

const WAIT: Duration = Duration::from_secs(10 * 60);

type Answer = HashMap<String, String>;

pub async fn sign_in(provider: &Provider, port: u16) -> anyhow::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener =
        listener.context("cannot listen for the browser; try another --port, or --device")?;
    let redirect = format!("http://{}/callback", listener.local_addr()?);
    let (verifier, state, nonce) = (random_hex::<32>()?, random_hex::<16>()?, random_hex::<16>()?);
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(hex::decode(sha256_hex(verifier.as_bytes()))?);
    let mut page = provider.endpoint("authorization_endpoint")?;
    page.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &provider.issuer.client_id),
        ("redirect_uri", &redirect),
        ("scope", &provider.scope()),
        ("state", &state),
        ("nonce", &nonce),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ]);
    let mut answers = listen(listener, state);
    note(format!(
        "Log in at this address. With no browser on this machine, use --device.\n\n  {page}\n"
    ));
    open(page.as_str());

    let answer = timeout(WAIT, answers.recv()).await.ok().flatten();
    let answer = answer.context("the browser did not come back within 10 minutes; log in again")?;
    let Some(code) = answer.get("code") else {
        let refusal: Refusal = serde_json::from_value(serde_json::to_value(answer)?)
            .context("the identity provider returned no code")?;
        return Err(refusal.into());
    };
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", &redirect),
        ("code_verifier", &verifier),
    ];
    let token = provider.id_token(&form).await??;
    let claims = jsonwebtoken::dangerous::insecure_decode::<Value>(&token);
    ensure!(
        claims.is_ok_and(|it| it.claims["nonce"] == nonce),
        "the identity provider's token is not for this login; log in again"
    );
    Ok(token)
}

/// Any page can call this port, so only a request with this login's `state` counts.
fn listen(listener: TcpListener, state: String) -> mpsc::UnboundedReceiver<Answer> {
    let (sender, answers) = mpsc::unbounded_channel();
    let callback = async move |Query(answer): Query<Answer>| match answer.get("state")
        == Some(&state)
        && sender.send(answer).is_ok()
    {
        true => (StatusCode::OK, "You can close this page and go back to the terminal."),
        false => (StatusCode::BAD_REQUEST, "This is not the login that statekeep is waiting for."),
    };
    let routes = Router::new().route("/callback", axum::routing::get(callback));
    tokio::spawn(axum::serve(listener, routes).into_future());
    answers
}

fn open(page: &str) {
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = Command::new(variable("BROWSER").unwrap_or_else(|| usual.into()));
    command.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // The address is on the screen in any case.
    let _ = command.spawn();
}
