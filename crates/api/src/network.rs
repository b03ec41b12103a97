//! Ranges of addresses.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::Invalid;

/// A range such as `10.20.0.0/16`, or one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(try_from = "String", into = "String")]
#[schema(value_type = String)]
pub struct Network(IpNet);

impl Network {
    pub fn contains(&self, address: IpAddr) -> bool {
        self.0.contains(&address.to_canonical())
    }

    /// No networks means no limit. An address that is not known is in none.
    pub fn admit(networks: &[Self], address: Option<IpAddr>) -> bool {
        networks.is_empty()
            || address.is_some_and(|address| networks.iter().any(|one| one.contains(address)))
    }
}

impl FromStr for Network {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        let network = network.map_err(|_| {
            Invalid("write a network as 10.20.0.0/16, 2001:db8::/32 or one address".into())
        })?;
        // It could mean the address or its network, and the two differ by a lot.
        if network != network.trunc() {
            let whole = network.trunc();
            let one = network.addr();
            return Err(Invalid(format!("{network} is not a network; write {whole} or {one}")));
        }
        Ok(Self(network))
    }
}

impl TryFrom<String> for Network {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl From<Network> for String {
    fn from(network: Network) -> Self {
        network.to_string()
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_in_a_network_however_it_is_written() {
        let networks = ["10.20.0.0/16", "2001:db8::/32", "192.0.2.7"].map(|n| n.parse().unwrap());
        for (address, inside) in [
            ("10.20.3.4", true),
            ("::ffff:10.20.3.4", true),
            ("10.21.0.1", false),
            ("2001:db8::1", true),
            ("192.0.2.7", true),
            ("192.0.2.8", false),
        ] {
            assert_eq!(Network::admit(&networks, address.parse().ok()), inside, "{address}");
        }
        assert!(!Network::admit(&networks, None) && Network::admit(&[], None));
        let error = "10.20.3.4/16".parse::<Network>().unwrap_err().to_string();
        assert!(error.ends_with("write 10.20.0.0/16 or 10.20.3.4"), "{error}");
    }
}
