//! Looking up host names.

use std::net::IpAddr;

use hickory_resolver::config::{ConnectionConfig, NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::rr::RData;
use hickory_resolver::{Resolver, TokioResolver};
use tokio::time::timeout;

use super::{NOT_ABOUT_RIGHTS, NetworkOptions};
use crate::Result;
use crate::fault::Layer;

fn resolver(network: &NetworkOptions) -> Option<TokioResolver> {
    let mut builder = match network.resolver {
        Some(server) => {
            let mut connection = ConnectionConfig::udp();
            connection.port = server.port();
            let servers = vec![NameServerConfig::new(server.ip(), true, vec![connection])];
            Resolver::builder_with_config(
                ResolverConfig::from_name_servers(servers),
                TokioRuntimeProvider::default(),
            )
        }
        None => Resolver::builder_tokio().ok()?,
    };
    let options = builder.options_mut();
    (options.preserve_intermediates, options.use_hosts_file) = (true, ResolveHosts::Auto);
    builder.build().ok()
}

/// By the system's own lookup, unless a resolver is named.
pub async fn addresses(network: &NetworkOptions, host: &str) -> Result<Vec<IpAddr>> {
    let lookup = async {
        match network.resolver.and_then(|_| resolver(network)) {
            Some(resolver) => Some(resolver.lookup_ip(host).await.ok()?.iter().collect::<Vec<_>>()),
            None => {
                Some(tokio::net::lookup_host((host, 0)).await.ok()?.map(|it| it.ip()).collect())
            }
        }
    };
    let next = format!(
        "Check the name, and that this machine's resolver sees its zone. {NOT_ABOUT_RIGHTS}"
    );
    let found = timeout(network.timeout, lookup)
        .await
        .map_err(|_| Layer::Dns.fault(format!("the resolver gives no answer for {host}"), &next))?;
    found
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Layer::Dns.fault(format!("{host} does not resolve"), next))
}

/// The names that `host` leads to, as far as they can be had.
pub async fn aliases(network: &NetworkOptions, host: &str) -> Vec<String> {
    let lookup = async { resolver(network)?.lookup_ip(host).await.ok() };
    let Some(found) = timeout(network.timeout, lookup).await.ok().flatten() else {
        return Vec::new();
    };
    let mut names = Vec::new();
    for record in found.as_lookup().answers() {
        if let RData::CNAME(name) = &record.data
            && let name = name.to_string().trim_end_matches('.').to_owned()
            && !names.contains(&name)
        {
            names.push(name);
        }
    }
    names
}

pub fn is_private(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(ip) => {
            ip.is_private()
                || ip.is_loopback()
                || ip.is_link_local()
                || matches!(ip.octets(), [100, 64..128, ..])
        }
        IpAddr::V6(ip) => ip.is_loopback() || ip.is_unique_local() || ip.is_unicast_link_local(),
    }
}
