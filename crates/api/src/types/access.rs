use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Grant, Network, Role, StatePath, Time};

/// Everyone who has a right on a path.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Access {
    pub path: StatePath,
    pub protected: bool,
    pub entries: Vec<AccessEntry>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AccessEntry {
    /// `grant` (a block of the configuration), `token` or `break-glass`.
    pub kind: String,
    pub name: String,
    pub issuer: Option<String>,
    /// What a token of that issuer must say.
    pub claims: BTreeMap<String, Vec<String>>,
    pub roles: Vec<Role>,
    /// Of `outputs`, `read`, `write`, `approve`, `apply`, `audit`, `break-locks`, `break-glass` and
    /// `mint-tokens`.
    pub can: Vec<String>,
    /// Empty for anywhere.
    pub networks: Vec<Network>,
    pub expires_at: Option<Time>,
}

/// Emergency write access to one path, for the principal that asked.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BreakGlass {
    /// Marks the locks, versions and events that it leads to.
    pub id: String,
    pub path: StatePath,
    pub holder: String,
    pub principal: String,
    pub reason: String,
    /// The states that the path reads through `terraform_remote_state`, and how much of each.
    pub upstreams: Vec<Grant>,
    pub started_at: Time,
    pub expires_at: Time,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StartBreakGlass {
    pub path: StatePath,
    pub reason: String,
    /// An hour by default, or the server's cap if that is less.
    pub ttl_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StartedBreakGlass {
    #[serde(flatten)]
    pub access: BreakGlass,
    /// Upstreams that the state names, but that no run of it was seen to read.
    pub withheld: Vec<StatePath>,
    /// False when the state cannot be read, so that its upstreams are unknown.
    pub upstreams_known: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EndBreakGlass {
    pub path: StatePath,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct EndedBreakGlass {
    pub ended: Vec<BreakGlass>,
}
