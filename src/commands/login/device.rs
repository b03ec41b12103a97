//! The device flow (RFC 8628).

use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::output::note;
use statekeep_server::oauth::Provider;

const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:device_code";
const DEFAULT_INTERVAL: u64 = 5;
const SLOW_DOWN: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
struct Ticket {
    device_code: String,
    user_code: String,
    #[serde(alias = "verification_url")]
    verification_uri: String,
    expires_in: u64,
    interval: Option<u64>,
}

pub async fn sign_in(provider: &Provider) -> anyhow::Result<String> {
    let ticket: Ticket =
        provider.post("device_authorization_endpoint", &[("scope", &provider.scope())]).await??;
    note(format!("Open {} and enter the code {}", ticket.verification_uri, ticket.user_code));
    let form = [("grant_type", GRANT_TYPE), ("device_code", &ticket.device_code)];
    let mut interval =
        Duration::from_secs(ticket.interval.unwrap_or(DEFAULT_INTERVAL).clamp(1, 60));
    let poll = async {
        loop {
            sleep(interval).await;
            match provider.id_token(&form).await? {
                Err(refusal) if refusal.error == "authorization_pending" => {}
                Err(refusal) if refusal.error == "slow_down" => interval += SLOW_DOWN,
                settled => return Ok(settled?),
            }
        }
    };
    let waited = timeout(Duration::from_secs(ticket.expires_in), poll).await.ok();
    waited.context("the code expired before it was entered; log in again")?
}
