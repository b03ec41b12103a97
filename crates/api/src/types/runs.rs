use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Masked, Plan, Product, Provenance, StatePath, Time};

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// It holds the lock, and has done nothing against the plan.
    Running,
    Complete,
    Incomplete,
    Violation,
}

/// One apply of an approved plan.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    pub id: String,
    pub path: StatePath,
    pub plan_id: String,
    pub verdict: Verdict,
    pub applier: String,
    pub principal: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    /// Empty for a state edit, which needs none.
    pub lock_id: String,
    pub started_at: Time,
    pub ended_at: Option<Time>,
    /// The version before it; 0 for a path that had none.
    pub base_version: i64,
    /// It wrote every version after the base up to this one; null if it wrote none.
    pub last_version: Option<i64>,
    /// The client's, by the applier's word.
    pub exit_code: Option<i64>,
    pub froze: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct RunRecord {
    #[serde(flatten)]
    pub run: Run,
    /// With the approvals that this run used.
    pub plan: Plan,
    pub violations: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// What is left of the plan; the message is the action.
    pub pending: Vec<Remark>,
    /// Its writes that went to quarantine.
    pub quarantined: Vec<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    #[schema(value_type = String)]
    pub address: Masked,
    #[schema(value_type = String)]
    pub message: Masked,
}

/// What the applier is about to run, which must be what was approved.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Redeem {
    pub id: String,
    pub path: StatePath,
    pub sha256: String,
    pub client: Product,
    pub client_version: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RunCredential {
    pub run_id: String,
    /// Its first lock uses the approval up, and it lasts until that lock ends.
    pub token: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FinishRun {
    pub exit_code: u8,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct FinishedRun {
    /// Null if the client never took the lock, so that the approval is unused.
    pub run: Option<RunRecord>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AcceptState {
    pub path: StatePath,
    pub reason: String,
    /// Refuse unless this is still the latest version.
    pub if_version: Option<i64>,
}
