//! What stands between a client and its state.

use serde::Serialize;

/// In the order in which a client meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Layer {
    Config,
    Dns,
    Tcp,
    Tls,
    Identity,
    Permission,
    Lock,
    State,
}

/// Neither text holds a credential, or anything of a state.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{evidence}. {next_step}")]
pub struct Fault {
    pub layer: Layer,
    pub evidence: String,
    pub next_step: String,
}

impl Layer {
    pub fn fault(self, evidence: impl Into<String>, next_step: impl Into<String>) -> Fault {
        Fault { layer: self, evidence: evidence.into(), next_step: next_step.into() }
    }
}
