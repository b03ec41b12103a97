//! Getting an issuer's public keys.

use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use reqwest::Url;
use serde::Deserialize;
use statekeep_api::web;
use statekeep_policy::Issuer;
use statekeep_policy::issuer::signing_keys;

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_DOCUMENT: usize = 1_000_000;

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: String,
}

async fn get(issuer: &Issuer, url: &str) -> Result<Vec<u8>, String> {
    // Only an issuer that is on this machine may send the server to it.
    let is_local = Url::parse(&issuer.url).is_ok_and(|url| web::is_loopback(&url));
    let is_safe = |address: &Url| {
        address.scheme() == "https"
            || web::is_private(address) && (is_local || issuer.keys_url.as_deref() == Some(url))
    };
    let address =
        Url::parse(url).ok().filter(is_safe).ok_or("its keys are not served over https")?;
    let http = web::client(&address, issuer.ca_pem.as_deref(), TIMEOUT)?;
    let failed = |error| format!("{url}: {}", web::root_cause(error));
    let mut response = http.get(address).timeout(TIMEOUT).send().await.map_err(failed)?;
    if !response.status().is_success() {
        return Err(format!("{url} answered {}", response.status()));
    }
    let mut document = Vec::new();
    while let Some(piece) = response.chunk().await.map_err(failed)? {
        document.extend(piece);
        if document.len() > MAX_DOCUMENT {
            return Err(format!("{url} is over {MAX_DOCUMENT} bytes"));
        }
    }
    Ok(document)
}

async fn discover(issuer: &Issuer) -> Result<String, String> {
    let url = format!("{}/.well-known/openid-configuration", issuer.url.trim_end_matches('/'));
    match serde_json::from_slice::<Discovery>(&get(issuer, &url).await?) {
        Ok(found) if found.issuer == issuer.url => Ok(found.jwks_uri),
        Ok(found) => Err(format!("{url} is that of another issuer, {}", found.issuer)),
        Err(_) => Err(format!("{url} is not a discovery document")),
    }
}

pub async fn fetch(issuer: &Issuer) -> Result<Vec<Jwk>, String> {
    let url = match &issuer.keys_url {
        Some(url) => url.clone(),
        None => discover(issuer).await?,
    };
    signing_keys(&get(issuer, &url).await?).map_err(|problem| format!("{url}: {problem}"))
}
