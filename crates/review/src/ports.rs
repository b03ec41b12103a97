//! Firewall rules that let the whole internet in, in the shapes that the large clouds give them.

use std::collections::BTreeSet;

use statekeep_formats::tree::Node;

const FIREWALLS: [&str; 5] =
    ["security_group", "security_rule", "firewall", "network_acl", "secgroup"];

const SOURCES: [&str; 12] = [
    "cidr_blocks",
    "cidr_block",
    "ipv6_cidr_blocks",
    "ipv6_cidr_block",
    "cidr_ipv4",
    "cidr_ipv6",
    "source_ranges",
    "src_ip_ranges",
    "source_address_prefix",
    "source_address_prefixes",
    "source_addresses",
    "remote_ip_prefix",
];

const PORTS: [&str; 10] = [
    "from_port",
    "to_port",
    "protocol",
    "ip_protocol",
    "allow",
    "port_range",
    "port_range_min",
    "port_range_max",
    "destination_port_range",
    "destination_port_ranges",
];

const DIRECTION_AND_EFFECT: [&str; 6] =
    ["type", "direction", "egress", "access", "action", "rule_action"];

fn texts<'n>(rule: &'n Node, names: &[&str]) -> Vec<&'n str> {
    let mut found = Vec::new();
    for value in names.iter().filter_map(|name| rule.get(name)) {
        value.leaves(&mut Vec::new(), &mut |_, leaf| {
            found.push(if let Node::Scalar(text) = leaf {
                text
            } else {
                leaf.text().unwrap_or_default()
            })
        });
    }
    found
}

fn is_open(rule: &Node) -> bool {
    let is_any_of =
        |text: &str, words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_world =
        |source: &&str| source.ends_with("/0") || is_any_of(source, &["*", "internet", "any"]);
    let says_closed = |name: &&str| {
        let word = rule.get(name).map(|value| {
            if let Node::Scalar(flag) = value { flag } else { value.text().unwrap_or_default() }
        });
        word.is_some_and(|word| is_any_of(word, &["egress", "outbound", "deny", "true"]))
    };
    let denies = rule.get("deny").is_some_and(|deny| !deny.items().is_empty());
    texts(rule, &SOURCES).iter().any(is_world)
        && !DIRECTION_AND_EFFECT.iter().any(says_closed)
        && !denies
}

fn collect(node: &Node, found: &mut BTreeSet<String>) {
    if is_open(node) {
        found.insert(texts(node, &PORTS).join(" "));
    }
    let inbound = node
        .members()
        .iter()
        .filter(|(name, _)| !name.contains("egress") && !name.contains("outbound"));
    inbound.map(|(_, value)| value).chain(node.items()).for_each(|inner| collect(inner, found));
}

/// Whether `after` lets the world in on ports on which `before` did not.
pub fn opens(resource_type: &str, before: Option<&Node>, after: &Node) -> bool {
    let open = |node: Option<&Node>| {
        let mut found = BTreeSet::new();
        node.into_iter().for_each(|node| collect(node, &mut found));
        found
    };
    FIREWALLS.iter().any(|word| resource_type.contains(word))
        && !resource_type.contains("egress")
        && !open(Some(after)).is_subset(&open(before))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_new_way_in_from_anywhere_counts() {
        let web = r#"{"ingress":[{"cidr_blocks":["0.0.0.0/0"],"from_port":443}]}"#;
        for (kind, before, after, expected) in [
            ("aws_security_group", "null", web, true),
            ("aws_security_group", web, web, false),
            ("aws_security_group", web, &web.replace("443", "22"), true),
            ("aws_security_group", "null", &web.replace("ingress", "egress"), false),
            ("aws_security_group", "null", &web.replace("0.0.0.0/0", "10.0.0.0/8"), false),
            (
                "aws_security_group_rule",
                "null",
                r#"{"type":"egress","cidr_blocks":["0.0.0.0/0"]}"#,
                false,
            ),
            ("aws_vpc_security_group_ingress_rule", "null", r#"{"cidr_ipv6":"::/0"}"#, true),
            ("aws_network_acl_rule", "null", r#"{"egress":true,"cidr_block":"0.0.0.0/0"}"#, false),
            ("aws_route", "null", r#"{"cidr_block":"0.0.0.0/0"}"#, false),
            (
                "google_compute_firewall",
                "null",
                r#"{"source_ranges":["0.0.0.0/0"],"deny":[]}"#,
                true,
            ),
            (
                "azurerm_network_security_rule",
                "null",
                r#"{"access":"Allow","source_address_prefix":"Internet"}"#,
                true,
            ),
            (
                "azurerm_network_security_rule",
                "null",
                r#"{"access":"Deny","source_address_prefix":"*"}"#,
                false,
            ),
        ] {
            let [old, new]: [Node; 2] =
                [before, after].map(|text| serde_json::from_str(text).unwrap());
            assert_eq!(opens(kind, Some(&old), &new), expected, "{kind} {after}");
        }
    }
}
