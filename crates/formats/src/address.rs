//! Addresses of resource instances, written as Terraform writes them.

use std::fmt;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(untagged)]
pub enum InstanceKey {
    Index(u64),
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Such as `module.a["x"].module.b`; empty in the root module.
    pub module: String,
    pub resource_type: String,
    pub name: String,
    pub key: Option<InstanceKey>,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.module.is_empty() { "" } else { "." };
        let resource = format!("{}{dot}{}.{}", self.module, self.resource_type, self.name);
        // No client writes one, and an address must stay one line wherever it is put.
        f.write_str(&resource.replace(char::is_control, "?"))?;
        match &self.key {
            None => Ok(()),
            Some(InstanceKey::Index(index)) => write!(f, "[{index}]"),
            Some(InstanceKey::Name(name)) => write!(f, "[{}]", crate::hcl::quote(name)),
        }
    }
}
