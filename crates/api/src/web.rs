//! What every outgoing HTTP request has in common, whether to a server or to an issuer.

use std::net::IpAddr;
use std::time::Duration;

use reqwest::{Client, Url};

/// Shorter than the server's and most proxies', or a request could go to a connection that they have closed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

fn is_loopback_host(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}

pub fn is_loopback(url: &Url) -> bool {
    is_loopback_host(url.host_str().unwrap_or_default())
}

/// Whether a connection to PostgreSQL must verify its TLS: it leaves the machine, and its URL sets
/// no `sslmode`. `host` is the one that the driver has settled on, and `None` for a socket.
pub fn database_needs_tls(url: &str, host: Option<&str>) -> bool {
    let settings: Vec<(String, String)> =
        Url::parse(url).map(|url| url.query_pairs().into_owned().collect()).unwrap_or_default();
    let setting =
        |name| settings.iter().rfind(|(key, _)| key == name).map(|(_, value)| value.clone());
    let address = setting("hostaddr").or(std::env::var("PGHOSTADDR").ok());
    let is_local = |host: &str| host.starts_with('/') || is_loopback_host(host);
    let leaves = host.into_iter().chain(address.as_deref()).any(|host| !is_local(host));
    leaves && setting("sslmode").or(setting("ssl-mode")).is_none()
}

/// What to do when such a connection fails.
pub const DATABASE_TLS_ADVICE: &str = "Beyond loopback it takes TLS with a certificate that this machine trusts. \
    Add sslrootcert=FILE to the URL for a private authority, or set sslmode there to accept less";

/// Whether nobody on the network can read or change what goes there.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

/// An http or https URL with no credentials, query or fragment.
pub fn plain_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| {
        ["http", "https"].contains(&url.scheme())
            && url.username().is_empty()
            && url.password().or(url.query()).or(url.fragment()).is_none()
    })
}

/// A client for `url`. `timeout` is how long the other side may stay silent.
pub fn client(url: &Url, ca_pem: Option<&str>, timeout: Duration) -> Result<Client, &'static str> {
    // A redirect would turn a POST into a GET that reports success.
    let mut http = Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(concat!("statekeep/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .read_timeout(timeout);
    if is_loopback(url) {
        http = http.no_proxy();
    }
    if let Some(pem) = ca_pem {
        let bundle = reqwest::Certificate::from_pem_bundle(pem.as_bytes());
        let authorities = bundle.ok().filter(|bundle| !bundle.is_empty());
        http = http.tls_certs_only(authorities.ok_or("the CA file holds no PEM certificate")?);
    } else if url.scheme() == "http" {
        // Spares loading the system's certificates, which a small container may lack.
        http = http.tls_certs_only([]);
    }
    http.build().map_err(|_| "no CA certificate could be loaded")
}

/// Why a request failed, without its URL, which may hold a secret.
pub fn root_cause(error: reqwest::Error) -> String {
    innermost(&error.without_url())
}

/// The outer errors of a client or an SDK say only that a request failed.
pub fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |error| (*error).source());
    causes.last().unwrap_or(error).to_string()
}
