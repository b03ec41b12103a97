//! Getting an issuer's public keys.

use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use reqwest::Url;
use statekeep_api::web;
use statekeep_policy::{Issuer, signing_keys};

use super::discovery::Transport;

const TIMEOUT: Duration = Duration::from_secs(5);

async fn discovered_address(issuer: &Issuer, transport: &Transport) -> Result<String, String> {
    let discovery = transport.discover(&issuer.url).await.map_err(|cause| cause.to_string())?;
    // Only an issuer that is on this machine may send the server to a port of this machine.
    let is_local = Url::parse(&issuer.url).is_ok_and(|url| web::is_loopback(&url));
    let is_safe =
        |address: &String| is_local || Url::parse(address).is_ok_and(|url| url.scheme() == "https");
    discovery.jwks_uri.filter(is_safe).ok_or_else(|| "its keys are not served over https".into())
}

pub async fn fetch(issuer: &Issuer) -> Result<Vec<Jwk>, String> {
    let transport = Transport { ca_pem: issuer.ca_pem.clone(), timeout: TIMEOUT };
    let address = match &issuer.keys_url {
        Some(address) => address.clone(),
        None => discovered_address(issuer, &transport).await?,
    };
    let document = transport.get(&address).await.map_err(|cause| format!("{address}: {cause}"))?;
    signing_keys(&document).map_err(|problem| format!("{address}: {problem}"))
}
