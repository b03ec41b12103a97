//! Signing a person in at an identity provider, for `statekeep login` and for the console.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::TryFutureExt;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AccessToken, AuthUrl, AuthorizationCode, ClientId, CsrfToken, DeviceAuthorizationUrl,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError, Scope,
    StandardDeviceAuthorizationResponse, StandardErrorResponse, StandardRevocableToken,
    TokenResponse, TokenUrl,
};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use statekeep_api::LoginIssuer;
use statekeep_seal::random_hex;

use super::discovery::{Discovery, Failure, Transport, private};

const TIMEOUT: Duration = Duration::from_secs(30);

/// Only the ID token is used. Providers spell the rest in their own ways, such as a lifetime in
/// quotes, which the crate's own type refuses.
#[derive(Debug, Serialize, Deserialize)]
struct Tokens {
    id_token: Option<String>,
    #[serde(skip, default = "no_access_token")]
    access_token: AccessToken,
}

fn no_access_token() -> AccessToken {
    AccessToken::new(String::new())
}

impl TokenResponse for Tokens {
    type TokenType = BasicTokenType;

    fn access_token(&self) -> &AccessToken {
        &self.access_token
    }

    fn token_type(&self) -> &BasicTokenType {
        &BasicTokenType::Bearer
    }

    fn expires_in(&self) -> Option<Duration> {
        None
    }

    fn refresh_token(&self) -> Option<&RefreshToken> {
        None
    }

    fn scopes(&self) -> Option<&Vec<Scope>> {
        None
    }
}
type Client = oauth2::Client<
    BasicErrorResponse,
    Tokens,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
>;

pub struct Provider {
    issuer: LoginIssuer,
    transport: Transport,
    discovery: Discovery,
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
    pub fn is_answered_by(&self, answer: &Answer) -> bool {
        answer.get("state") == Some(&self.state)
    }
}

fn endpoint(address: &Option<String>, name: &str) -> anyhow::Result<Url> {
    let missing = || format!("the identity provider has no `{name}`; try with or without --device");
    Ok(private(address.as_ref().with_context(missing)?)?)
}

fn refused(error: &str, description: Option<&String>) -> anyhow::Error {
    let detail = description.map(|text| format!(": {text}")).unwrap_or_default();
    anyhow!("the identity provider refused the login ({error}{detail})")
}

fn unusable(failure: Failure) -> anyhow::Error {
    match failure {
        Failure::Unreachable(_) | Failure::Status(_) => {
            anyhow!("{failure}. While it is down, use a token")
        }
        other => other.into(),
    }
}

/// A reply that cannot be parsed is not quoted, since it may hold a token.
fn failed<T>(error: RequestTokenError<Failure, StandardErrorResponse<T>>) -> anyhow::Error
where
    T: oauth2::ErrorResponseType + std::fmt::Display + 'static,
{
    match error {
        RequestTokenError::ServerResponse(reply) => {
            refused(&reply.error().to_string(), reply.error_description())
        }
        RequestTokenError::Request(failure) => unusable(failure),
        _ => anyhow!("the identity provider answered, but not in OAuth's terms"),
    }
}

fn id_token(tokens: &Tokens) -> anyhow::Result<String> {
    let token = tokens.id_token.clone();
    token
        .context("the identity provider gave no ID token; the issuer's `scopes` must have `openid`")
}

impl Provider {
    pub async fn discover(issuer: LoginIssuer) -> anyhow::Result<Self> {
        let transport = Transport { ca_pem: issuer.ca_pem.clone(), timeout: TIMEOUT };
        let discovery = transport.discover(&issuer.url).await.map_err(unusable)?;
        Ok(Self { issuer, transport, discovery })
    }

    fn client(&self) -> Client {
        Client::new(ClientId::new(self.issuer.client_id.clone()))
    }

    fn scopes(&self) -> impl Iterator<Item = Scope> {
        self.issuer.scopes.iter().cloned().map(Scope::new)
    }

    fn token_url(&self) -> anyhow::Result<TokenUrl> {
        endpoint(&self.discovery.token_endpoint, "token_endpoint").map(TokenUrl::from_url)
    }

    /// Returns the page to send the browser to, and what is needed when it comes back to `redirect`.
    pub fn begin(&self, redirect: String) -> anyhow::Result<(Url, Flow)> {
        let page = endpoint(&self.discovery.authorization_endpoint, "authorization_endpoint")?;
        let client = self
            .client()
            .set_auth_uri(AuthUrl::from_url(page))
            .set_redirect_uri(RedirectUrl::new(redirect.clone())?);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = random_hex::<16>()?;
        let request = client.authorize_url(CsrfToken::new_random).add_scopes(self.scopes());
        let (page, state) =
            request.set_pkce_challenge(challenge).add_extra_param("nonce", &nonce).url();
        Ok((
            page,
            Flow { redirect, verifier: verifier.into_secret(), state: state.into_secret(), nonce },
        ))
    }

    /// Returns the ID token, whose signature is still to be verified.
    pub async fn finish(&self, flow: &Flow, answer: Answer) -> anyhow::Result<String> {
        let Some(code) = answer.get("code") else {
            let error = answer.get("error").context("the identity provider returned no code")?;
            return Err(refused(error, answer.get("error_description")));
        };
        let client = self
            .client()
            .set_token_uri(self.token_url()?)
            .set_redirect_uri(RedirectUrl::new(flow.redirect.clone())?);
        let request = client.exchange_code(AuthorizationCode::new(code.clone()));
        let request = request.set_pkce_verifier(PkceCodeVerifier::new(flow.verifier.clone()));
        let send = |request| self.transport.clone().send(request);
        let token = id_token(&request.request_async(&send).await.map_err(failed)?)?;
        let claims = jsonwebtoken::dangerous::insecure_decode::<serde_json::Value>(&token);
        ensure!(
            claims.is_ok_and(|it| it.claims["nonce"] == flow.nonce),
            "the identity provider's token is not for this login; log in again"
        );
        Ok(token)
    }

    /// The device flow of RFC 8628. `show` gets the page to open and the code to enter there.
    pub async fn sign_in_by_device(&self, show: impl FnOnce(&str, &str)) -> anyhow::Result<String> {
        let start = endpoint(
            &self.discovery.device_authorization_endpoint,
            "device_authorization_endpoint",
        )?;
        let client = self
            .client()
            .set_token_uri(self.token_url()?)
            .set_device_authorization_url(DeviceAuthorizationUrl::from_url(start));
        let send = |request| self.transport.clone().send(request);
        let request = client.exchange_device_code().add_scopes(self.scopes());
        let ticket: StandardDeviceAuthorizationResponse =
            request.request_async(&send).await.map_err(failed)?;
        show(ticket.verification_uri(), ticket.user_code().secret());
        // A provider may ask for no pause at all.
        let pause =
            |time: Duration| tokio::time::sleep(time.clamp(Duration::from_secs(1), 2 * TIMEOUT));
        // The crate would try a lost request again in silence, until the code has expired.
        let (lost, mut losses) = tokio::sync::mpsc::unbounded_channel();
        let poll =
            |request| send(request).inspect_err(|cause: &Failure| _ = lost.send(cause.to_string()));
        let tokens = client.exchange_device_access_token(&ticket).request_async(&poll, pause, None);
        tokio::select! {
            tokens = tokens => id_token(&tokens.map_err(failed)?),
            Some(cause) = losses.recv() => Err(anyhow!("{cause}; log in again")),
        }
    }
}
