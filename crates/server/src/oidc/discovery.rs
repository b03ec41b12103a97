//! Requests to an issuer, and the document that says where its endpoints are.

use std::time::Duration;

use oauth2::{HttpRequest, HttpResponse};
use reqwest::Url;
use serde::Deserialize;
use statekeep_api::web;

const MAX_DOCUMENT: usize = 1_000_000;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("an address of the identity provider is not https")]
    Exposed,
    #[error("cannot reach the identity provider: {0}")]
    Unreachable(String),
    #[error("the identity provider answered {0}")]
    Status(u16),
    #[error("the identity provider's reply is over {MAX_DOCUMENT} bytes")]
    TooLarge,
    #[error("{0} does not describe itself as that issuer; correct the server's `issuer` block")]
    OtherIssuer(String),
}

#[derive(Deserialize)]
pub struct Discovery {
    issuer: String,
    pub jwks_uri: Option<String>,
    pub authorization_endpoint: Option<String>,
    pub token_endpoint: Option<String>,
    pub device_authorization_endpoint: Option<String>,
}

/// How one issuer is reached.
#[derive(Clone)]
pub struct Transport {
    pub ca_pem: Option<String>,
    pub timeout: Duration,
}

pub fn private(address: &str) -> Result<Url, Failure> {
    Url::parse(address).ok().filter(web::is_private).ok_or(Failure::Exposed)
}

impl Transport {
    pub async fn send(self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let url = private(&request.uri().to_string())?;
        let http = web::client(&url, self.ca_pem.as_deref(), self.timeout)
            .map_err(|cause| Failure::Unreachable(cause.into()))?;
        let unreachable = |error| Failure::Unreachable(web::root_cause(error));
        let (head, body) = request.into_parts();
        let request = http.request(head.method, url).headers(head.headers).body(body);
        let mut response = request.timeout(self.timeout).send().await.map_err(unreachable)?;
        let mut reply = HttpResponse::default();
        *reply.status_mut() = response.status();
        *reply.headers_mut() = response.headers().clone();
        while let Some(piece) = response.chunk().await.map_err(unreachable)? {
            reply.body_mut().extend(piece);
            if reply.body().len() > MAX_DOCUMENT {
                return Err(Failure::TooLarge);
            }
        }
        Ok(reply)
    }

    pub async fn get(&self, address: &str) -> Result<Vec<u8>, Failure> {
        let mut request = HttpRequest::default();
        *request.uri_mut() = address.parse().map_err(|_| Failure::Exposed)?;
        let reply = self.clone().send(request).await?;
        match reply.status().is_success() {
            true => Ok(reply.into_body()),
            false => Err(Failure::Status(reply.status().as_u16())),
        }
    }

    pub async fn discover(&self, issuer: &str) -> Result<Discovery, Failure> {
        let address = format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'));
        let found = serde_json::from_slice::<Discovery>(&self.get(&address).await?).ok();
        found.filter(|it| it.issuer == issuer).ok_or_else(|| Failure::OtherIssuer(issuer.into()))
    }
}
