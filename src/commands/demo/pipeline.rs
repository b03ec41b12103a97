//! The example's CI system: it signs its jobs' tokens, and they speak as Terraform would.

use std::time::Duration;

use anyhow::Context;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::json;
use statekeep_api::{Client, Time, web};
use statekeep_seal::{SigningKey, sha256_hex};

use super::stack::Stack;

pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Issuer(SigningKey);

pub fn commit(job: u32) -> String {
    format!("{:.40}", sha256_hex(&job.to_be_bytes()))
}

impl Issuer {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self(SigningKey::generate()?))
    }

    pub fn keys(&self) -> anyhow::Result<String> {
        let public = self.0.public_key().to_string();
        let bytes = hex::decode(public.split_once(':').context("the key has no prefix")?.1)?;
        Ok(json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": "example", "x": BASE64.encode(bytes)}]}).to_string())
    }

    pub fn job(&self, server: &Client, environment: &str, job: u32) -> anyhow::Result<Client> {
        let now = Time::now().micros() / 1_000_000;
        let claims = json!({
            "iss": "https://git.example.com", "aud": "statekeep", "iat": now, "exp": now + 600,
            "sub": format!("example/infra:{environment}"), "environment": environment,
            "project_id": "17", "project_path": "example/infra", "job_id": job.to_string(),
            "ref_path": "refs/heads/main", "sha": commit(job),
        });
        let signed = [json!({"alg": "EdDSA", "kid": "example"}), claims]
            .map(|part| BASE64.encode(part.to_string()))
            .join(".");
        let signature = BASE64.encode(hex::decode(self.0.sign(&signed))?);
        Ok(server.with_token(&format!("{signed}.{signature}"))?)
    }
}

/// One client's requests to the http backend.
pub struct Backend<'a> {
    pub caller: &'a Client,
    pub path: &'a str,
}

impl Backend<'_> {
    fn lock_id(&self) -> String {
        format!("{:.32}", sha256_hex(self.caller.token().as_bytes()))
    }

    async fn send(
        &self,
        method: &str,
        query: &str,
        body: String,
        expected: u16,
    ) -> anyhow::Result<()> {
        let url =
            reqwest::Url::parse(&format!("{}/state/{}{query}", self.caller.url(), self.path))?;
        let http = web::client(&url, None, TIMEOUT).map_err(anyhow::Error::msg)?;
        let reply = http
            .request(method.parse()?, url)
            .bearer_auth(self.caller.token())
            .body(body)
            .send()
            .await?;
        anyhow::ensure!(
            reply.status() == expected,
            "{method} {}: {}",
            self.path,
            reply.text().await?
        );
        Ok(())
    }

    fn lock_info(&self) -> String {
        json!({"ID": self.lock_id(), "Operation": "OperationTypeApply", "Who": "runner@example", "Version": Stack::CLIENT}).to_string()
    }

    pub async fn read(&self) -> anyhow::Result<()> {
        self.send("GET", "", String::new(), 200).await
    }

    pub async fn lock(&self) -> anyhow::Result<()> {
        self.send("LOCK", "", self.lock_info(), 200).await
    }

    pub async fn apply(&self, next: &Stack) -> anyhow::Result<()> {
        self.lock().await?;
        self.read().await?;
        self.send("POST", &format!("?ID={}", self.lock_id()), next.state(), 200).await?;
        self.send("UNLOCK", "", self.lock_info(), 200).await
    }

    /// Under a lock that it no longer has.
    pub async fn write_too_late(&self, next: &Stack) -> anyhow::Result<()> {
        self.send("POST", &format!("?ID={}", self.lock_id()), next.state(), 409).await
    }
}
