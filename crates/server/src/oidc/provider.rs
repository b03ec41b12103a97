//! An identity provider's OAuth endpoints, for `statekeep login` and for the browser's sign-in.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::{RequestBuilder, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use statekeep_api::{LoginIssuer, web};
use statekeep_error::Result;
use statekeep_seal::{random_hex, sha256_hex};

const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Provider {
    pub issuer: LoginIssuer,
    discovery: Value,
}

/// One sign-in by the authorisation code flow with PKCE.
#[derive(Clone, Serialize, Deserialize)]
pub struct Flow {
    redirect: String,
    verifier: String,
    state: String,
    nonce: String,
}

/// The query with which the browser comes back.
pub type Answer = HashMap<String, String>;

impl Flow {
    pub fn new(redirect: String) -> anyhow::Result<Self> {
        Ok(Self {
            redirect,
            verifier: random_hex::<32>()?,
            state: random_hex::<16>()?,
            nonce: random_hex::<16>()?,
        })
    }

    pub fn is_answered_by(&self, answer: &Answer) -> bool {
        answer.get("state") == Some(&self.state)
    }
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
            "cannot reach the identity provider: {}. While it is down, use a token",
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
        web::client(url, self.issuer.ca_pem.as_deref(), TIMEOUT).map_err(anyhow::Error::msg)
    }

    pub fn endpoint(&self, name: &str) -> anyhow::Result<Url> {
        let Some(url) = self.discovery[name].as_str() else {
            bail!("the identity provider has no `{name}`; try with or without --device");
        };
        private(url)
    }

    pub fn sign_in_page(&self, flow: &Flow) -> anyhow::Result<Url> {
        let mut page = self.endpoint("authorization_endpoint")?;
        page.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", &self.issuer.client_id),
            ("redirect_uri", &flow.redirect),
            ("scope", &self.scope()),
            ("state", &flow.state),
            ("nonce", &flow.nonce),
            ("code_challenge", &challenge_of(&flow.verifier)),
            ("code_challenge_method", "S256"),
        ]);
        Ok(page)
    }

    /// Returns the ID token, whose signature is still to be verified.
    pub async fn finish(&self, flow: &Flow, answer: Answer) -> anyhow::Result<String> {
        let Some(code) = answer.get("code") else {
            let refusal: Refusal = serde_json::from_value(serde_json::to_value(answer)?)
                .context("the identity provider returned no code")?;
            return Err(refusal.into());
        };
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", &flow.redirect),
            ("code_verifier", &flow.verifier),
        ];
        let token = self.id_token(&form).await??;
        let claims = jsonwebtoken::dangerous::insecure_decode::<Value>(&token);
        ensure!(
            claims.is_ok_and(|it| it.claims["nonce"] == flow.nonce),
            "the identity provider's token is not for this login; log in again"
        );
        Ok(token)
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

/// PKCE's `S256`.
pub fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(hex::decode(sha256_hex(verifier.as_bytes())).unwrap_or_default())
}
