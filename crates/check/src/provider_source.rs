//! A provider's source address.

/// In lower case, and without the host of a public registry.
pub fn short_source(source: &str) -> String {
    let source = source.trim().to_lowercase();
    let hosts = ["registry.terraform.io/", "registry.opentofu.org/"];
    hosts.iter().find_map(|host| source.strip_prefix(host)).unwrap_or(&source).into()
}

pub fn is_third_party(source: &str) -> bool {
    !["hashicorp/", "opentofu/"].iter().any(|maker| source.starts_with(maker))
}
