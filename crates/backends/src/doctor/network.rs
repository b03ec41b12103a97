//! DNS, TCP and TLS.

use std::net::{IpAddr, SocketAddr};

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;
use statekeep_api::web::is_loopback;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Diagnosis, Status};
use crate::Result;
use crate::fault::Layer;
use crate::web::{NOT_ABOUT_RIGHTS, NetworkOptions, Web, dns};

const MOST_ADDRESSES: usize = 3;

/// By `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
fn proxy_for(url: &Url) -> Option<Url> {
    let proxy =
        Matcher::from_env().intercept(&url.as_str().parse().ok()?).filter(|_| !is_loopback(url))?;
    Url::parse(&proxy.uri().to_string()).ok()
}

impl Diagnosis {
    pub(super) async fn reach(&mut self, url: &Url, web: &Web) -> Result<()> {
        let proxy = proxy_for(url);
        let network = &web.network;
        let (first_hop, role) = proxy.as_ref().map_or((url, ""), |proxy| (proxy, "the proxy "));
        let addresses = self.resolve(first_hop, role, network).await?;
        let port = first_hop.port_or_known_default().unwrap_or(80);
        let peer =
            connect(addresses.into_iter().map(|ip| SocketAddr::new(ip, port)), role, network)
                .await?;
        self.pass(Layer::Tcp, format!("{role}{peer} accepts a connection"));
        if url.scheme() != "https" {
            self.note(Layer::Tls, Status::Skipped, "the address is plain http");
            return Ok(());
        }
        web.send(web.request(http::Method::HEAD, url.join("/").unwrap_or(url.clone()))).await?;
        self.pass(Layer::Tls, "the handshake succeeds");
        Ok(())
    }

    async fn resolve(
        &mut self,
        url: &Url,
        role: &str,
        network: &NetworkOptions,
    ) -> Result<Vec<IpAddr>> {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        if let Ok(address) = host.parse() {
            self.pass(Layer::Dns, format!("{role}{host} is an address already"));
            return Ok(vec![address]);
        }
        let mut addresses = dns::addresses(network, host).await?;
        let aliases = if is_loopback(url) { Vec::new() } else { dns::aliases(network, host).await };
        addresses.sort();
        addresses.truncate(MOST_ADDRESSES);
        let shown: Vec<String> = addresses.iter().map(ToString::to_string).collect();
        let chain =
            [&[format!("{role}{host}")][..], &aliases, &[shown.join(", ")]].concat().join(" -> ");
        if chain.contains(".privatelink.")
            && !addresses.iter().all(dns::is_private)
            && !network.allow_public
        {
            return Err(Layer::Dns.fault(
                format!("a private endpoint resolves to a public address: {chain}"),
                format!("Link the private DNS zone to this runner's network, or forward to a resolver that sees it. {NOT_ABOUT_RIGHTS}. If this runner is meant to be outside, pass --allow-public"),
            ));
        }
        self.pass(Layer::Dns, chain);
        Ok(addresses)
    }
}

async fn connect(
    peers: impl Iterator<Item = SocketAddr>,
    role: &str,
    network: &NetworkOptions,
) -> Result<SocketAddr> {
    let mut failures = Vec::new();
    for peer in peers {
        match timeout(network.timeout, TcpStream::connect(peer)).await {
            Ok(Ok(_)) => return Ok(peer),
            Ok(Err(error)) => failures.push(format!("{role}{peer}: {}", error.kind())),
            Err(_) => failures.push(format!(
                "{role}{peer}: no answer in {}",
                humantime::format_duration(network.timeout)
            )),
        }
    }
    Err(Layer::Tcp.fault(
        failures.join("; "),
        format!(
            "Check that it is running, and the firewalls and routes on the way. {NOT_ABOUT_RIGHTS}"
        ),
    ))
}
