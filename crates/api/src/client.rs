//! A client for `/api/v1/`.

use std::time::Duration;

use reqwest::{Method, RequestBuilder, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{
    Code, ErrorReply, IdQuery, Page, Paging, PathQuery, Problem, Review, StatePath, Status, pages,
    web,
};

const LARGEST_PAGE: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0}")]
    Setup(&'static str),
    #[error("cannot reach the server at {url}: {cause}")]
    Unreachable { url: String, cause: String },
    #[error("{}", problem.message)]
    Refused { status: u16, problem: Problem },
    #[error("{url} answered with status {status}, but not as a statekeep server does")]
    Foreign { url: String, status: u16 },
}

impl ClientError {
    /// `None` also for a code that only a later release knows.
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Refused { problem, .. } => problem.code.parse().ok(),
            _ => None,
        }
    }

    /// Whether waiting may help.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Setup(_) => false,
            Self::Unreachable { .. } => true,
            Self::Refused { status, .. } | Self::Foreign { status, .. } => {
                (502..=504).contains(status)
            }
        }
    }
}

/// Routes are given relative to `/api/v1/`.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
    exposed: bool,
}

impl Client {
    /// It has no token yet. `timeout` is how long the server may stay silent.
    pub fn new(url: &str, ca_pem: Option<&str>, timeout: Duration) -> Result<Self, ClientError> {
        let url = web::plain_url(url).ok_or(ClientError::Setup(
            "the server's URL must look like https://host:port, with no credentials or query",
        ))?;
        Ok(Self {
            http: web::client(&url, ca_pem, timeout).map_err(ClientError::Setup)?,
            exposed: !web::is_private(&url),
            url: url.as_str().trim_end_matches('/').into(),
            token: String::new(),
        })
    }

    pub async fn status(&self, path: &StatePath) -> Result<Status, ClientError> {
        self.get("states/status", &PathQuery { path: path.clone() }).await
    }

    /// With a link to its page, which a server with no `public_url` cannot give.
    pub async fn review(&self, id: String) -> Result<Review, ClientError> {
        let mut review: Review = self.get("plans/review", &IdQuery { id }).await?;
        review.url.get_or_insert_with(|| format!("{}{}", self.url, pages::review(&review.plan.id)));
        Ok(review)
    }

    pub fn with_token(&self, token: &str) -> Result<Self, ClientError> {
        if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(ClientError::Setup(
                "the token holds a space or a character that no token has",
            ));
        }
        Ok(Self { token: token.into(), ..self.clone() })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// Whether requests cross a network unencrypted.
    pub fn is_exposed(&self) -> bool {
        self.exposed
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::GET, route).query(query)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::POST, route).json(body)).await
    }

    pub async fn upload<T: DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
        content: impl Into<reqwest::Body>,
    ) -> Result<T, ClientError> {
        self.json(self.request(Method::POST, route).query(query).body(content)).await
    }

    pub async fn download(
        &self,
        route: &str,
        query: &impl Serialize,
    ) -> Result<Download<'_>, ClientError> {
        let response = self.send(self.request(Method::GET, route).query(query)).await?;
        Ok(Download { client: self, response })
    }

    /// Follows pages to the end, or until `limit` items have come.
    pub async fn list<P: Page + DeserializeOwned>(
        &self,
        route: &str,
        query: &impl Serialize,
        limit: Option<usize>,
    ) -> Result<Vec<P::Item>, ClientError> {
        let mut items = Vec::new();
        let mut after = None;
        let limit = limit.unwrap_or(usize::MAX);
        while items.len() < limit {
            let paging = Paging { after, limit: Some((limit - items.len()).min(LARGEST_PAGE)) };
            let request = self.request(Method::GET, route).query(query).query(&paging);
            let (page, next) = self.json::<P>(request).await?.into_parts();
            items.extend(page);
            after = next;
            if after.is_none() {
                break;
            }
        }
        Ok(items)
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}/api/v1/{route}", self.url));
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    async fn send(&self, request: RequestBuilder) -> Result<Response, ClientError> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        let status = response.status().as_u16();
        if response.status().is_success() {
            return Ok(response);
        }
        let ErrorReply { error } = self.decode(response).await?;
        Err(ClientError::Refused { status, problem: error })
    }

    async fn json<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, ClientError> {
        self.decode(self.send(request).await?).await
    }

    async fn decode<T: DeserializeOwned>(&self, response: Response) -> Result<T, ClientError> {
        let status = response.status().as_u16();
        let body = response.bytes().await.map_err(|error| self.unreachable(error))?;
        serde_json::from_slice(&body)
            .map_err(|_| ClientError::Foreign { url: self.url.clone(), status })
    }

    fn unreachable(&self, error: reqwest::Error) -> ClientError {
        ClientError::Unreachable { url: self.url.clone(), cause: web::root_cause(error) }
    }
}

/// A reply that is read as it arrives.
pub struct Download<'a> {
    client: &'a Client,
    response: Response,
}

impl Download<'_> {
    pub async fn next(&mut self) -> Result<Option<bytes::Bytes>, ClientError> {
        self.response.chunk().await.map_err(|error| self.client.unreachable(error))
    }

    pub async fn whole(self) -> Result<bytes::Bytes, ClientError> {
        self.response.bytes().await.map_err(|error| self.client.unreachable(error))
    }
}
