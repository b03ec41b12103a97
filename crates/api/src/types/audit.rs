use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use crate::{Glob, StatePath, Time};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Counts from 1, in commit order, with no gaps.
    pub seq: i64,
    pub time: Time,
    /// Such as `state.write`.
    pub action: String,
    /// `ok`, `denied` (no right to it), `refused` or `failed` (a fault in the server).
    pub outcome: String,
    pub actor: String,
    pub principal: String,
    /// The caller's address; null for the server's own acts.
    pub source: Option<String>,
    pub path: Option<StatePath>,
    /// The version read or written.
    pub version: Option<i64>,
    #[schema(value_type = Object)]
    pub details: Map<String, Value>,
    /// The hash of the event before.
    pub prev: String,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventFilter {
    pub path: Option<Glob>,
    /// A name or a principal.
    pub actor: Option<String>,
    /// An action such as `state.write`, a group such as `state`, or a verb such as `write`.
    pub action: Option<String>,
    pub outcome: Option<String>,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SessionQuery {
    /// What followed `statekeep-session-` in the Basic user name.
    pub session: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AuditKey {
    pub public_key: String,
}

/// The result of reopening a run of one state's versions, or its quarantined writes and plans.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StateCheck {
    pub path: StatePath,
    pub versions: i64,
    pub quarantined: i64,
    pub plans: i64,
    pub damage: Vec<Damage>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Damage {
    pub path: StatePath,
    pub version: Option<i64>,
    pub quarantine_id: Option<i64>,
    pub cause: String,
}

/// An event whose search columns in the database are not what the signed event says.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ColumnCheck {
    pub seq: i64,
    pub message: String,
}
