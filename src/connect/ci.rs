//! The token that a CI system or a cluster offers its job.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{Method, Url};
use serde_json::Value;
use statekeep_api::web;

use super::{read_text, variable};

const PROJECTED_TOKEN: &str = "/var/run/secrets/statekeep/token";
const TIMEOUT: Duration = Duration::from_secs(30);
const ATTEMPTS: u32 = 3;

/// `None` outside CI. A job that is set up wrongly gets an error that says how.
pub async fn token() -> anyhow::Result<Option<(String, &'static str)>> {
    let audience = variable("STATEKEEP_AUDIENCE").unwrap_or_else(|| "statekeep".into());
    if let Some(url) = variable("ACTIONS_ID_TOKEN_REQUEST_URL") {
        let bearer = variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
            .context("ACTIONS_ID_TOKEN_REQUEST_TOKEN is not set; pass it on to this step")?;
        let token = ask(Method::GET, &url, &[("audience", audience)], &bearer, "value").await;
        return Ok(Some((token.context("GitHub Actions gave no token")?, "GitHub Actions")));
    }
    if let Some(url) = variable("SYSTEM_OIDCREQUESTURI") {
        let bearer = variable("SYSTEM_ACCESSTOKEN").context(
            "this step cannot ask Azure DevOps for a token; give it `env: { SYSTEM_ACCESSTOKEN: $(System.AccessToken) }`",
        )?;
        let mut query = vec![("api-version", "7.1".into())];
        query
            .extend(variable("STATEKEEP_SERVICE_CONNECTION").map(|id| ("serviceConnectionId", id)));
        let token = ask(Method::POST, &url, &query, &bearer, "oidcToken").await;
        return Ok(Some((token.context("Azure DevOps gave no token")?, "Azure DevOps")));
    }
    if Path::new(PROJECTED_TOKEN).exists() {
        return Ok(Some((read_text(PROJECTED_TOKEN.as_ref())?, PROJECTED_TOKEN)));
    }
    if variable("GITHUB_ACTIONS").is_some() {
        bail!(
            "this job cannot ask GitHub for a token; give it `permissions: {{ id-token: write }}`. A pull request from a fork never has that"
        );
    }
    if variable("GITLAB_CI").is_some() {
        bail!(
            "this job has no ID token; give it `id_tokens: {{ STATEKEEP_ID_TOKEN: {{ aud: {audience} }} }}`"
        );
    }
    if variable("KUBERNETES_SERVICE_HOST").is_some() {
        bail!(
            "this pod has no token; project a serviceAccountToken with the audience {audience} to {PROJECTED_TOKEN}, or set STATEKEEP_TOKEN"
        );
    }
    Ok(None)
}

async fn ask(
    method: Method,
    url: &str,
    query: &[(&str, String)],
    bearer: &str,
    field: &str,
) -> anyhow::Result<String> {
    let url = Url::parse(url).ok().filter(web::is_private).context("its address is not https")?;
    let http = web::client(&url, None, TIMEOUT).map_err(anyhow::Error::msg)?;
    let request = || {
        let request = http.request(method.clone(), url.clone()).query(query).bearer_auth(bearer);
        // Azure refuses a POST that states no length.
        request.header("content-type", "application/json").header("content-length", 0).send()
    };
    let mut reply = request().await;
    for attempt in 1..ATTEMPTS {
        if reply.as_ref().is_ok_and(|response| !response.status().is_server_error()) {
            break;
        }
        tokio::time::sleep(Duration::from_secs(attempt.into())).await;
        reply = request().await;
    }
    let response = reply.map_err(|error| anyhow!(web::root_cause(error)))?;
    ensure!(response.status().is_success(), "it answered {}", response.status());
    let reply: Value = response.json().await.unwrap_or_default();
    Ok(reply[field].as_str().with_context(|| format!("its reply has no `{field}`"))?.into())
}
