//! The caller's address, behind proxies too.

use std::net::{IpAddr, SocketAddr};

use axum::http::HeaderMap;
use statekeep_api::Network;

/// `None` when a trusted proxy gave something that is no address.
#[derive(Clone, Copy)]
pub struct Source(pub Option<IpAddr>);

impl Source {
    /// Each proxy appends whom it heard from, so entries count from the right, and only as long
    /// as the one who wrote them is trusted.
    pub fn of(peer: IpAddr, headers: &HeaderMap, proxies: &[Network]) -> Self {
        let lines = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops = lines.flat_map(|line| line.as_bytes().rsplit(|byte| *byte == b','));
        let mut source = Some(peer);
        while source.is_some_and(|address| proxies.iter().any(|proxy| proxy.contains(address)))
            && let Some(hop) = hops.next()
        {
            source = address(hop);
        }
        Self(source)
    }
}

/// Some proxies add the port.
fn address(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    let address = hop.parse().or_else(|_| hop.parse().map(|socket: SocketAddr| socket.ip()));
    address.ok().map(|address| address.to_canonical())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_trusted_proxy_is_believed() {
        let proxies = ["10.0.0.0/24".parse().unwrap()];
        for (peer, lines, expected) in [
            ("192.0.2.1", &["10.9.9.9"][..], "192.0.2.1"),
            ("10.0.0.1", &[], "10.0.0.1"),
            ("10.0.0.1", &["10.9.9.9, 192.0.2.1"], "192.0.2.1"),
            ("10.0.0.1", &["10.9.9.9", "192.0.2.1:443, 10.0.0.2"], "192.0.2.1"),
            ("10.0.0.1", &["[2001:db8::1]:443"], "2001:db8::1"),
            ("10.0.0.1", &["10.9.9.9, unknown"], "none"),
        ] {
            let mut headers = HeaderMap::new();
            for line in lines {
                headers.append("x-forwarded-for", line.parse().unwrap());
            }
            let Source(source) = Source::of(peer.parse().unwrap(), &headers, &proxies);
            assert_eq!(source, expected.parse().ok(), "{peer} {}", lines.join(" | "));
        }
    }
}
