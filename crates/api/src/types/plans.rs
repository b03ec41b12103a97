use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{AttributeChange, Change, Glob, Masked, Provenance, StatePath, Time, Verdict};

#[derive(Debug, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
pub struct IdQuery {
    pub id: String,
}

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
pub enum Product {
    Terraform,
    OpenTofu,
    /// The plan is a state edit, which the server carries out.
    Statekeep,
}

#[derive(Debug, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct SubmitQuery {
    pub path: StatePath,
    /// A plan names its client's version, but not the product.
    #[param(inline)]
    pub client: Product,
}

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
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PlanStatus {
    Pending,
    Approved,
    Rejected,
    Stale,
    Expired,
    Applying,
    Applied,
}

impl PlanStatus {
    /// Whether it can still be approved or applied.
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::Approved)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub id: String,
    pub path: StatePath,
    pub status: PlanStatus,
    /// What made it stale, who rejected it, or which run has used it.
    pub note: Option<String>,
    /// Of the file.
    pub sha256: String,
    /// The version that it was made against; 0 for a path with none.
    pub base_version: i64,
    pub client: Product,
    pub client_version: String,
    pub providers: Vec<Provider>,
    pub counts: Counts,
    /// It covers the whole root, and is for neither a destroy nor a refresh alone.
    pub full: bool,
    /// Null unless it was made in a Git checkout.
    pub checkout: Option<Checkout>,
    /// Its planner passed `-var` or `-var-file`, which a later plan of the same tree may lack.
    #[serde(default)]
    pub given_variables: bool,
    /// The globs that chose its attachments.
    pub attach: Vec<String>,
    pub attachments: Vec<Attachment>,
    /// The paths whose outputs it has read. A change to one of those makes it stale.
    pub upstreams: Vec<Upstream>,
    /// How many more there are, on which the caller has no role.
    pub other_upstreams: u64,
    /// One of those has changed. For a plan that is applied, lists may learn this late.
    pub outdated: bool,
    /// An apply is under way that may change one of them. Only `plans/status` looks.
    pub upstream_running: bool,
    /// How many other states it has read, whose changes the server cannot see.
    pub untracked_reads: u64,
    /// Null while a maintenance window is open, or none applies.
    pub window_opens_at: Option<Time>,
    pub planner: String,
    pub principal: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub created_at: Time,
    pub expires_at: Time,
    pub required_approvals: u64,
    /// Oldest first, rejections included.
    pub approvals: Vec<Approval>,
    /// The planner and every approver are linked to persons, and so known to be different people.
    pub separation_verified: bool,
    /// Oldest first. All but the last failed before they wrote.
    #[serde(default)]
    pub runs: Vec<PlanRun>,
}

impl Plan {
    /// Whether an approval of this principal's counts towards the next apply.
    pub fn is_approved_by(&self, principal: &str) -> bool {
        self.approvals.iter().any(|it| it.valid && it.principal == principal)
    }
}

/// One attempt to apply a plan.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct PlanRun {
    pub id: String,
    pub verdict: Verdict,
}

/// By the planner's word, which `apply` holds against its own checkout.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Checkout {
    /// A SHA-256 over the files of the root and its local modules.
    pub tree: String,
    pub commit: Option<String>,
    /// They differ from the commit's.
    pub dirty: bool,
    /// Relative to the top of the checkout, as are the places.
    pub root: String,
    pub places: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Attachment {
    /// Relative to the root.
    pub name: String,
    pub size: u64,
    pub sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Upstream {
    pub path: StatePath,
    /// Null for all of them.
    pub outputs: Option<BTreeSet<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Downstream {
    pub path: StatePath,
    /// Those that it reads, and the plan changes.
    pub outputs: BTreeSet<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EditState {
    pub path: StatePath,
    pub edit: Edit,
    /// Hold applies off afterwards, until the eviction of secrets is finished.
    #[serde(default)]
    pub evicts: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Edit {
    Rm { addresses: Vec<String> },
    Mv { from: String, to: String },
    ReplaceProvider { from: String, to: String },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Provider {
    pub source: String,
    pub version: String,
    pub hashes: Vec<String>,
}

/// Of managed objects, apart from the last two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Counts {
    pub delete: u64,
    pub replace: u64,
    pub forget: u64,
    pub create: u64,
    pub update: u64,
    pub import: u64,
    #[serde(rename = "move")]
    pub moved: u64,
    pub read: u64,
    pub outputs: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    pub approver: String,
    pub principal: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub rejected: bool,
    pub comment: Option<String>,
    /// Given by a job that stands behind its CI system's own approval gate.
    pub delegated: bool,
    /// Given by an `auto_approve` rule. It stands for all the required approvals.
    pub automatic: bool,
    pub created_at: Time,
    pub expires_at: Time,
    /// The run that used it up.
    pub used_by: Option<String>,
    /// It counts towards the next apply.
    pub valid: bool,
    /// Its approver's token or identity has been revoked since.
    #[serde(default)]
    pub revoked: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PlanFilter {
    pub path: Option<Glob>,
    /// Every plan, and not only those that the caller could approve or apply now.
    #[serde(default)]
    pub all: bool,
    /// Every plan that has this status.
    #[param(inline)]
    pub status: Option<PlanStatus>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Decide {
    pub id: String,
    pub comment: Option<String>,
    /// How long an approval lasts; by default, as long as the path allows.
    pub ttl_seconds: Option<u64>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Review {
    #[serde(flatten)]
    pub plan: Plan,
    #[serde(flatten)]
    pub content: ReviewContent,
    /// Why no attribute has a value; null when the values that masking leaves are there.
    pub values_withheld: Option<String>,
    /// An earlier plan of this path that would do just the same.
    pub same_as: Option<EarlierPlan>,
    /// The other paths that read an output that it changes.
    pub readers: Vec<Downstream>,
    /// How many more there are, on which the caller has no role.
    pub other_readers: u64,
    /// Of its page in the console; null unless the server has a `public_url`.
    pub url: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct EarlierPlan {
    pub id: String,
    pub status: PlanStatus,
    /// Of its last run, if it had one.
    pub verdict: Option<Verdict>,
    pub approved_by: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ReviewContent {
    /// It changes no resource and no output.
    pub empty: bool,
    /// `normal`, `destroy`, `refresh-only` or `edit`.
    pub mode: String,
    /// Made with `-target` or `-exclude`.
    pub partial: bool,
    /// Destroys and replacements first, and outputs last.
    pub changes: Vec<PlannedChange>,
    pub risks: Vec<Risk>,
    /// How the state from which the apply starts differs from the stored one.
    pub differences: Vec<Change>,
    /// The variables and data sources that have an `input` risk, with what the plan has for them.
    pub inputs: Vec<Change>,
    /// What an unfinished apply was about to create, and the state does not have.
    #[schema(value_type = Vec<String>)]
    pub may_exist: Vec<Masked>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PlannedChange {
    #[schema(value_type = String)]
    pub address: Masked,
    /// `delete`, `replace`, `forget`, `create`, `update`, `read`, `import` or `move`.
    pub action: String,
    pub cause: Option<String>,
    #[schema(value_type = Option<String>)]
    pub moved_from: Option<Masked>,
    pub imported: bool,
    /// The plan says that its provider may store other values, which then give only a warning.
    pub loosely_checked: bool,
    pub attributes: Vec<AttributeChange>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Risk {
    /// `open-port`, `provisioner`, `input`, `provider`, `identity`, `network`, `logging`, `key` or `secret`.
    pub kind: String,
    #[schema(value_type = String)]
    pub address: Masked,
    /// It holds no value.
    #[schema(value_type = String)]
    pub message: Masked,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportDrift {
    pub path: StatePath,
    pub result: DriftResult,
    /// Objects that changed outside Terraform.
    pub outside: u32,
    /// Objects whose code has not been applied.
    pub unapplied: u32,
}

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
pub enum DriftResult {
    Clean,
    Changes,
    Error,
}

/// By the word of whoever ran it.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DriftCheck {
    pub result: DriftResult,
    pub outside: i64,
    pub unapplied: i64,
    pub checked_by: String,
    pub checked_at: Time,
}
