//! An identity provider's OAuth endpoints.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use reqwest::{RequestBuilder, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use statekeep_api::{LoginIssuer, web};

const PATIENCE: Duration = Duration::from_secs(30);

pub struct Provider {
    pub issuer: LoginIssuer,
    discovery: Value,
}

#[derive(Deserialize)]
pub struct Refusal {
    pub error: String,
    error_description: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply<T> {
    Refused(Refusal),
    Granted(T),
}

#[derive(Deserialize)]
struct Tokens {
    id_token: Option<String>,
}

impl From<Refusal> for anyhow::Error {
    fn from(Refusal { error, error_description }: Refusal) -> Self {
        let detail = error_description.map(|text| format!(": {text}")).unwrap_or_default();
        anyhow!("the identity provider refused the login ({error}{detail})")
    }
}

async fn read<T: DeserializeOwned>(request: RequestBuilder) -> anyhow::Result<T> {
    let response = request.header("accept", "application/json").send().await.map_err(|error| {
        anyhow!(
            "cannot reach the identity provider: {}. While it is down, use a token in STATEKEEP_TOKEN",
            web::root_cause(error)
        )
    })?;
    let status = response.status();
    let reply = response.json().await.ok();
    reply.with_context(|| {
        format!("the identity provider answered {status}, but not in OAuth's terms")
    })
}

impl Provider {
    pub async fn discover(issuer: LoginIssuer) -> anyhow::Result<Self> {
        let url = format!("{}/.well-known/openid-configuration", issuer.url.trim_end_matches('/'));
        let mut provider = Self { issuer, discovery: Value::Null };
        let url = private(&url)?;
        provider.discovery = read(provider.http(&url)?.get(url)).await?;
        let expected = &provider.issuer.url;
        ensure!(
            provider.discovery["issuer"] == *expected,
            "{expected} does not describe itself as that issuer; correct the server's `issuer` block"
        );
        Ok(provider)
    }

    fn http(&self, url: &Url) -> anyhow::Result<reqwest::Client> {
        web::client(url, self.issuer.ca_pem.as_deref(), PATIENCE).map_err(anyhow::Error::msg)
    }

    pub fn endpoint(&self, name: &str) -> anyhow::Result<Url> {
        let Some(url) = self.discovery[name].as_str() else {
            bail!("the identity provider has no `{name}`; try with or without --device");
        };
        private(url)
    }

    pub fn scope(&self) -> String {
        self.issuer.scopes.join(" ")
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        endpoint: &str,
        form: &[(&str, &str)],
    ) -> anyhow::Result<Result<T, Refusal>> {
        let url = self.endpoint(endpoint)?;
        let form = [form, &[("client_id", &self.issuer.client_id)]].concat();
        Ok(match read(self.http(&url)?.post(url).form(&form)).await? {
            Reply::Refused(refusal) => Err(refusal),
            Reply::Granted(granted) => Ok(granted),
        })
    }

    pub async fn id_token(&self, form: &[(&str, &str)]) -> anyhow::Result<Result<String, Refusal>> {
        match self.post("token_endpoint", form).await? {
            Ok(Tokens { id_token: Some(token) }) => Ok(Ok(token)),
            Ok(_) => bail!(
                "the identity provider gave no ID token; the issuer's `scopes` must have `openid`"
            ),
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}

fn private(url: &str) -> anyhow::Result<Url> {
    Url::parse(url)
        .ok()
        .filter(web::is_private)
        .context("an address of the identity provider is not https")
}
