use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Glob, StatePath, Time};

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
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AlertKind {
    NewReader,
    NewNetwork,
    ManyStates,
    OldVersion,
    Denials,
    LockBroken,
    LockHeld,
    BreakGlass,
    Quarantine,
    ResourceLoss,
    Violation,
    IncompleteRun,
    Drift,
    NewSecret,
    Deletion,
    Purge,
    KeyChange,
    PolicyChange,
    NewToken,
    Override,
    BackupFailed,
    BackupOverdue,
    RehearsalFailed,
    RehearsalOverdue,
    Guessing,
    JobSetAside,
    /// A notice, which only a receiver that asks for it gets.
    PlanWaiting,
    Test,
}

impl AlertKind {
    pub fn parse(name: &str) -> Result<Self, String> {
        let known = <Self as strum::VariantNames>::VARIANTS;
        name.parse().map_err(|_| format!("unknown kind; known: {}", known.join(", ")))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub id: i64,
    pub kind: AlertKind,
    /// Null for what concerns the whole server.
    pub path: Option<StatePath>,
    pub message: String,
    pub actor: Option<String>,
    /// The audit event that raised it.
    pub event: Option<i64>,
    pub raised_at: Time,
    pub acked_by: Option<String>,
    pub acked_at: Option<Time>,
    pub comment: Option<String>,
    /// The route of the console's page for what it is about.
    pub page: String,
}

#[derive(Debug, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AlertFilter {
    pub path: Option<Glob>,
    pub kind: Option<AlertKind>,
    /// Include acknowledged ones.
    #[serde(default)]
    pub all: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AckAlert {
    pub id: i64,
    pub comment: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestAlert {
    /// Every receiver by default.
    pub receiver: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AlertTests {
    pub receivers: Vec<AlertTest>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AlertTest {
    pub name: String,
    /// Null if it took the alert.
    pub error: Option<String>,
}
