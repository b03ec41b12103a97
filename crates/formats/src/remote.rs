//! A `terraform_remote_state` as a state holds it: with a copy of every output, and no marks.

use std::borrow::Cow;

use crate::entry::Entry;
use crate::tree::Node;

pub struct RemoteState(Node<'static>);

impl RemoteState {
    pub fn of(entry: &Entry) -> Option<Self> {
        (entry.resource_type == "terraform_remote_state").then_some(())?;
        Some(Self(entry.attributes().ok()?.into_owned()))
    }

    fn value(&self, attribute: &str) -> Option<&Node<'static>> {
        self.0.get(attribute)?.get("value")
    }

    /// For the http backend. It may hold a password.
    pub fn address(&self) -> Option<&str> {
        self.value("config")?.text_at("address")
    }

    /// For the remote backend, as `ORGANIZATION/WORKSPACE`.
    pub fn workspace(&self) -> Option<String> {
        let config = self.value("config")?;
        let name = config.get("workspaces")?.text_at("name")?;
        Some(format!("{}/{name}", config.text_at("organization")?))
    }

    pub fn outputs(&self) -> &[(Cow<'static, str>, Node<'static>)] {
        self.value("outputs").map_or(&[], Node::members)
    }
}
