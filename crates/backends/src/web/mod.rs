//! Requests, each with a time limit, through the proxy that a client would use.

pub mod dns;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::HeaderMap;
use reqwest::{Client, RequestBuilder, Url};
use serde_json::Value;
use statekeep_api::web::{is_loopback, root_cause};

use crate::Result;
use crate::fault::{Fault, Layer};
use crate::settings::variable;

/// All but what RFC 3986 calls unreserved, which is what signatures are made over.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const MOST_BYTES: usize = 1_000_000_000;
/// Each byte of a reply earns it this much more time, which asks for 10 kB a second.
const TIME_PER_BYTE: Duration = Duration::from_micros(100);
pub const NOT_ABOUT_RIGHTS: &str = "This is the network, so more rights will not help";

#[derive(Clone)]
pub struct NetworkOptions {
    /// For a connection, and for any silence on it.
    pub timeout: Duration,
    /// A DNS server to ask in place of the system's.
    pub resolver: Option<SocketAddr>,
    /// A private endpoint may resolve to a public address.
    pub allow_public: bool,
}

impl Default for NetworkOptions {
    fn default() -> Self {
        Self { timeout: Duration::from_secs(30), resolver: None, allow_public: false }
    }
}

impl Resolve for NetworkOptions {
    fn resolve(&self, name: Name) -> Resolving {
        let network = self.clone();
        Box::pin(async move {
            let addresses = dns::addresses(&network, name.as_str()).await?;
            Ok(Box::new(addresses.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}

#[derive(Clone)]
pub struct Web {
    proxied: Client,
    /// Clients never send loopback through a proxy.
    direct: Client,
    pub network: NetworkOptions,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn parse_url(text: &str, what: &str) -> Result<Url> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| ["http", "https"].contains(&url.scheme()) && url.has_host());
    url.ok_or_else(|| {
        Layer::Config.fault(format!("{what} is not an http or https URL"), "Correct it")
    })
}

/// `name` keeps its slashes.
pub fn under(base: &Url, name: &str, query: &[(&str, &str)]) -> Url {
    let mut url = base.clone();
    if !name.is_empty() {
        url.set_path(&format!(
            "{}/{}",
            base.path().trim_end_matches('/'),
            encode(name).replace("%2F", "/")
        ));
    }
    let pairs: Vec<String> =
        query.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect();
    url.set_query(Some(&*pairs.join("&")).filter(|text| !text.is_empty()));
    url
}

impl Web {
    /// `ca_pem` is trusted beside the system's authorities.
    pub fn new(network: &NetworkOptions, ca_pem: Option<String>, verifies: bool) -> Result<Self> {
        let unusable = |what: &str| {
            Layer::Config
                .fault(format!("{what} cannot be loaded"), "Check the CA file's name and content")
        };
        let extra = ca_pem.map(|pem| {
            reqwest::Certificate::from_pem_bundle(pem.as_bytes())
                .ok()
                .filter(|all| !all.is_empty())
                .ok_or_else(|| unusable("the CA certificate"))
        });
        let extra = extra.transpose()?.unwrap_or_default();
        let builder = || {
            let builder = Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .no_gzip()
                .dns_resolver(Arc::new(network.clone()));
            // Both limits run from the start. The shorter one tells a stalled handshake from a silent server.
            let builder = builder
                .connect_timeout(network.timeout.mul_f32(0.75))
                .read_timeout(network.timeout)
                .user_agent(concat!("statekeep/", env!("CARGO_PKG_VERSION")));
            builder.tls_certs_merge(extra.clone()).tls_danger_accept_invalid_certs(!verifies)
        };
        let [proxied, direct] = [builder(), builder().no_proxy()]
            .map(|it| it.build().map_err(|_| unusable("the system's CA certificates")));
        Ok(Self { proxied: proxied?, direct: direct?, network: network.clone() })
    }

    /// The content of the CA file that the first of these variables names.
    pub fn ca_file(file: Option<String>) -> Result<Option<String>> {
        let read = |file: String| {
            std::fs::read_to_string(&file).map_err(|cause| {
                Layer::Config.fault(format!("{file}: {cause}"), "Correct the CA file's name")
            })
        };
        file.or(variable("STATEKEEP_CA_FILE")).map(read).transpose()
    }

    pub fn client(&self, url: &Url) -> &Client {
        if is_loopback(url) { &self.direct } else { &self.proxied }
    }

    pub fn request(&self, method: http::Method, url: Url) -> RequestBuilder {
        self.client(&url).request(method, url)
    }

    pub fn get(&self, url: Url) -> RequestBuilder {
        self.request(http::Method::GET, url)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Reply> {
        self.execute(build(request)?).await
    }

    /// Waits for a source of credentials, but no longer than for any other request.
    pub async fn credentials<T>(
        &self,
        fetch: impl Future<Output = std::result::Result<T, impl ToString>>,
    ) -> Result<T> {
        match tokio::time::timeout(self.network.timeout, fetch).await {
            Ok(fetched) => fetched.map_err(|cause| unsigned(cause.to_string())),
            Err(_) => Err(unsigned("their source does not answer".into())),
        }
    }

    pub async fn send_signed<K: reqsign::SigningCredential>(
        &self,
        signer: &reqsign::Signer<K>,
        request: RequestBuilder,
    ) -> Result<Reply> {
        let (mut head, body) = http::Request::try_from(build(request)?)
            .map_err(|it| unsigned(root_cause(it)))?
            .into_parts();
        self.credentials(signer.sign(&mut head, None)).await?;
        self.execute(
            http::Request::from_parts(head, body)
                .try_into()
                .map_err(|it| unsigned(root_cause(it)))?,
        )
        .await
    }

    async fn execute(&self, request: reqwest::Request) -> Result<Reply> {
        let url = request.url().clone();
        let started = Instant::now();
        // A server that has refused a request unread may close the connection under the next one.
        let is_repeatable = request.method() == http::Method::GET
            || request.headers().contains_key("if-none-match");
        let again = request.try_clone().filter(|_| is_repeatable);
        let response = match (self.client(&url).execute(request).await, again) {
            (Err(error), Some(again)) if !error.is_connect() && !error.is_timeout() => {
                self.client(&url).execute(again).await
            }
            (response, _) => response,
        };
        let mut response = response.map_err(|error| unreachable(&url, error))?;
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| unreachable(&url, error))? {
            body.extend(chunk);
            if started.elapsed() > self.network.timeout + TIME_PER_BYTE.mul_f64(body.len() as f64) {
                return Err(Layer::Tcp.fault(
                    "the reply comes too slowly",
                    format!("Check the route and the proxy. {NOT_ABOUT_RIGHTS}"),
                ));
            }
            if body.len() > MOST_BYTES {
                return Err(Layer::State
                    .fault("the reply is over 1 GB", "Check that the address is a state's"));
            }
        }
        match status {
            407 => Err(Layer::Tcp.fault(
                "the proxy asks for credentials",
                format!("Put them in the proxy's URL. {NOT_ABOUT_RIGHTS}"),
            )),
            502 | 504 => Err(Layer::Tcp.fault(
                format!("a proxy or gateway answered {status}"),
                format!("It cannot reach the backend. {NOT_ABOUT_RIGHTS}"),
            )),
            _ => Ok(Reply { status, headers, body: body.into() }),
        }
    }
}

pub fn with_body(request: RequestBuilder, headers: &[(&str, &str)], body: Bytes) -> RequestBuilder {
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    request.header("content-length", body.len()).body(body)
}

fn build(request: RequestBuilder) -> Result<reqwest::Request> {
    request.build().map_err(|_| {
        Layer::Config.fault(
            "a setting has a character that a request cannot carry",
            "Look for a stray newline",
        )
    })
}

fn unsigned(cause: String) -> Fault {
    Layer::Identity.fault(
        format!("no credentials can sign the request: {cause}"),
        "Sign in, or in CI check the OIDC step",
    )
}

pub fn unreachable(url: &Url, error: reqwest::Error) -> Fault {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    if let Some(fault) = causes.filter_map(|it| it.downcast_ref::<Fault>()).next() {
        return fault.clone();
    }
    let host = url.host_str().unwrap_or_default();
    let is_late = error.is_timeout();
    let is_connecting = error.is_connect();
    let cause = root_cause(error);
    let is_transport = ["tunnel", "proxy", "refused", "unreachable"]
        .iter()
        .any(|word| cause.to_lowercase().contains(word));
    match url.scheme() == "https" && is_connecting && !is_transport {
        true if is_late => Layer::Tls.fault(format!("{host} does not finish the handshake in time"), format!("Look for a firewall that inspects TLS. {NOT_ABOUT_RIGHTS}")),
        true => Layer::Tls.fault(
            format!("the handshake with {host} fails: {cause}"),
            format!("Check the certificate's names and dates, and trust its CA, or that of a proxy that inspects TLS; STATEKEEP_CA_FILE adds one. {NOT_ABOUT_RIGHTS}"),
        ),
        false => Layer::Tcp.fault(format!("{host} gives no answer: {cause}"), format!("Check firewalls, routes and the proxy. {NOT_ABOUT_RIGHTS}")),
    }
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// A sign-in page or a firewall's notice says nothing about the backend.
    pub fn unless_a_page(self) -> Result<Self> {
        let start = self
            .body
            .trim_ascii_start()
            .iter()
            .take(14)
            .map(u8::to_ascii_lowercase)
            .collect::<Vec<_>>();
        match matches!(self.status, 200 | 403) && (start.starts_with(b"<html") || start == b"<!doctype html") {
            true => Err(Layer::Tcp.fault(
                format!("a web page answers, with status {}", self.status),
                format!("A proxy, firewall or sign-in page is in the way, or the address is wrong. {NOT_ABOUT_RIGHTS}"),
            )),
            false => Ok(self),
        }
    }

    /// Null unless it is JSON.
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_default()
    }

    pub fn xml(&self) -> Result<roxmltree::Document<'_>> {
        let text = str::from_utf8(&self.body).unwrap_or_default().trim_start_matches('\u{feff}');
        roxmltree::Document::parse(text).map_err(|_| self.odd())
    }

    /// The text of the first XML element of this name.
    pub fn element(&self, name: &str) -> String {
        self.xml().map(|document| text_in(document.root(), name)).unwrap_or_default()
    }

    /// For a reply that says nothing more.
    pub fn odd(&self) -> Fault {
        let layer =
            if matches!(self.status, 408 | 429 | 500..) { Layer::State } else { Layer::Config };
        layer.fault(
            format!("the answer has status {}, and is not what this backend gives", self.status),
            "Check the address, and the service's health",
        )
    }
}

pub fn text_in(node: roxmltree::Node, name: &str) -> String {
    node.descendants()
        .find(|it| it.has_tag_name(name))
        .and_then(|it| it.text())
        .unwrap_or_default()
        .into()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array()
        .map_or(std::slice::from_ref(list), Vec::as_slice)
        .iter()
        .filter(|it| !it.is_null())
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
