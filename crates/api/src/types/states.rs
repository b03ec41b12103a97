use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{
    BreakGlass, DriftCheck, DriftResult, Glob, Lock, Masked, Provenance, Run, StatePath, Time,
};

#[derive(Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct PathQuery {
    pub path: StatePath,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct GlobQuery {
    pub path: Option<Glob>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StateFilter {
    pub path: Option<Glob>,
    /// List deleted states in place of live ones.
    #[serde(default)]
    pub deleted: bool,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ContentQuery {
    pub path: StatePath,
    /// The current version by default.
    pub version: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct StateSummary {
    pub path: StatePath,
    pub version: i64,
    pub serial: i64,
    pub resources: Option<i64>,
    pub size: i64,
    pub author: String,
    pub updated_at: Time,
    pub locked: bool,
    pub frozen: bool,
    /// Of the last drift check; both are null if there has been none.
    pub drift: Option<DriftResult>,
    pub drift_checked_at: Option<Time>,
    pub deleted_at: Option<Time>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Version {
    pub version: i64,
    pub serial: i64,
    pub lineage: String,
    pub size: i64,
    /// Instances of managed resources; null when the server cannot read them.
    pub resources: Option<i64>,
    /// Encrypted by OpenTofu before it was sent.
    pub encrypted: bool,
    pub client_version: Option<String>,
    /// `write`, `forced`, `recover`, `restore`, `quarantine` or `import`.
    pub origin: String,
    /// The version restored, or the id of the quarantined write accepted.
    pub origin_number: Option<i64>,
    /// The operation that the writer's lock declared.
    pub operation: Option<String>,
    pub reason: Option<String>,
    pub author: String,
    pub principal: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub authored_at: Time,
    pub stored_at: Time,
    /// When a purge last cut secrets out of it; it is then not the bytes that were written.
    pub purged_at: Option<Time>,
    /// Salted; the same as in the version's audit event.
    pub digest: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub path: StatePath,
    /// Null while the path has no state.
    pub version: Option<i64>,
    pub serial: Option<i64>,
    pub head: Option<Version>,
    pub lock: Option<Lock>,
    pub protected: bool,
    pub frozen: bool,
    pub holds: Vec<Hold>,
    /// Emergency access that is open now.
    pub break_glass: Vec<BreakGlass>,
    /// Quarantined writes that wait for a decision.
    pub quarantined: i64,
    pub deleted_at: Option<Time>,
    /// The last apply of an approved plan.
    pub last_run: Option<Run>,
    /// The last drift check; null if there has been none.
    pub drift: Option<DriftCheck>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum HoldKind {
    /// On a deleted state that still tracked resources, which clients would otherwise create again.
    Deleted,
    /// While a checkout may still have code that would create evicted resources again.
    Evicting,
    /// After a run wrote something that its plan did not allow.
    Frozen,
    /// While the head is an old version of a history that is still being imported.
    Importing,
    /// After a broken apply lock, until a plan has shown what that apply left.
    NeedsPlan,
    /// One that only a later release knows.
    #[serde(other)]
    Unknown,
}

impl Status {
    pub fn has_hold(&self, kind: HoldKind) -> bool {
        self.holds.iter().any(|hold| hold.kind == kind)
    }
}

/// Something that stops a path from being changed until it is lifted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    #[schema(value_type = String)]
    pub kind: HoldKind,
    /// Why it is there and how to lift it.
    pub message: String,
    pub placed_by: String,
    pub placed_at: Time,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QuarantinedWrite {
    pub path: StatePath,
    /// Counts from 1 on each path.
    pub id: i64,
    pub serial: i64,
    pub lineage: String,
    pub size: i64,
    pub resources: Option<i64>,
    pub encrypted: bool,
    /// A stable code; `message` explains it.
    pub cause: String,
    pub message: String,
    pub lock_id: Option<String>,
    /// The version that was current when the write was refused.
    pub base_version: Option<i64>,
    pub author: String,
    pub principal: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub received_at: Time,
    /// `pending`, `accepted` or `discarded`.
    pub status: String,
    pub resolved_by: Option<String>,
    pub resolved_at: Option<Time>,
    /// The version that it became.
    pub version: Option<i64>,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct QuarantineFilter {
    pub path: Option<Glob>,
    /// Include accepted and discarded writes.
    #[serde(default)]
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct QuarantineQuery {
    pub path: StatePath,
    pub id: i64,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct VersionQuery {
    pub path: StatePath,
    pub version: i64,
}

/// What would change if some content became the current version.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// The latest version now, or 0. Pass it as `if_version` to make just this change.
    pub current_version: i64,
    /// Objects that would no longer be tracked; null when either side cannot be read.
    pub forgotten: Option<Vec<ForgottenObject>>,
    /// A purge has cut values out of the content.
    pub purged: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ForgottenObject {
    #[schema(value_type = String)]
    pub address: Masked,
    /// Null when the object has none, or when it may be a secret.
    #[schema(value_type = Option<String>)]
    pub id: Option<Masked>,
    /// Another object would be at this address; remove it from the state before importing.
    pub address_taken: bool,
    pub import_block: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    pub path: StatePath,
    pub version: i64,
    pub reason: String,
    /// Refuse unless this is still the latest version.
    pub if_version: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptWrite {
    pub path: StatePath,
    pub id: i64,
    pub reason: String,
    /// Refuse unless this is still the latest version.
    pub if_version: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscardWrite {
    pub path: StatePath,
    pub id: i64,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct RecoverQuery {
    pub path: StatePath,
    pub reason: Option<String>,
    /// Refuse unless this is still the latest version.
    pub if_version: Option<i64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Saved {
    pub path: StatePath,
    pub version: i64,
    pub serial: i64,
    /// False when the request had already been carried out.
    pub added: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    pub path: StatePath,
    pub reason: Option<String>,
    /// Let the path read as empty even if the state still tracks resources.
    #[serde(default)]
    pub reuse: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Undelete {
    pub path: StatePath,
    pub reason: Option<String>,
}
