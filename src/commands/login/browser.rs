//! The authorisation code flow with PKCE, returning to a loopback port (RFC 8252).

use std::net::Ipv4Addr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use axum::Router;
use axum::extract::Query;
use axum::http::StatusCode;
use statekeep_api::child;
use statekeep_server::oauth::{Answer, Flow, Provider};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::connect::variable;
use crate::output::note;

const WAIT: Duration = Duration::from_secs(10 * 60);

pub async fn sign_in(provider: &Provider, port: u16) -> anyhow::Result<String> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener =
        listener.context("cannot listen for the browser; try another --port, or --device")?;
    let (page, flow) = provider.begin(format!("http://{}/callback", listener.local_addr()?))?;
    let mut answers = listen(listener, flow.clone());
    note(format!(
        "Log in at this address. With no browser on this machine, use --device.\n\n  {page}\n"
    ));
    open(page.as_str());

    let answer = timeout(WAIT, answers.recv()).await.ok().flatten();
    let answer = answer.context("the browser did not come back within 10 minutes; log in again")?;
    provider.finish(&flow, answer).await
}

/// Any page can call this port, so only a request with this login's `state` counts.
fn listen(listener: TcpListener, flow: Flow) -> mpsc::UnboundedReceiver<Answer> {
    let (sender, answers) = mpsc::unbounded_channel();
    let callback = async move |Query(answer): Query<Answer>| match flow.is_answered_by(&answer)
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
    let mut command = child::command(variable("BROWSER").unwrap_or_else(|| usual.into()));
    command.arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // The address is on the screen in any case.
    let _ = command.spawn();
}
