use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Provenance, StatePath, Time};

/// How long a heartbeat vouches for a lock's holder.
pub const ALIVE_FOR: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lock {
    pub path: StatePath,
    pub id: String,
    /// Verified, unlike `who`, `operation` and `client_version`, which are the client's word.
    pub holder: String,
    pub principal: String,
    #[serde(flatten)]
    pub provenance: Provenance,
    pub source: Option<String>,
    /// The `statekeep run` that took it, by its own word.
    pub session: Option<String>,
    pub who: String,
    pub operation: String,
    pub client_version: String,
    pub acquired_at: Time,
    /// Null for a holder that sends none, and once its run has ended.
    pub heartbeat_at: Option<Time>,
    /// The last write under this lock.
    pub written_at: Option<Time>,
    /// The latest of the three times above.
    pub last_activity: Time,
    /// A heartbeat came in the last 15 seconds. False does not prove that the holder is dead.
    pub alive: bool,
}

impl Lock {
    /// Completes "the lock is …".
    pub fn holding(&self) -> String {
        let Self { holder, who, operation, acquired_at, .. } = self;
        let run = self.provenance.run_url.as_ref().map(|url| format!(" in {url}"));
        let run = run.unwrap_or_default();
        format!("held by {holder} ({who}){run} for {operation} since {acquired_at}")
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BreakLock {
    pub path: StatePath,
    pub id: String,
    pub reason: String,
    #[serde(default)]
    pub even_if_alive: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct BrokenLock {
    pub lock: Lock,
    /// False when the lock had ended before this request.
    pub broken: bool,
    /// No apply starts until a plan has run.
    pub needs_plan: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Heartbeat {
    /// What followed `statekeep-session-` in the Basic user name.
    pub session: String,
    /// The run is over, so a lock that it left has no live holder.
    #[serde(default)]
    pub last: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct HeartbeatReply {
    /// How many locks the session holds.
    pub locks: usize,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfirmPlan {
    pub path: StatePath,
    pub reason: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReportPlan {
    /// That of the `statekeep run` whose plans have all succeeded.
    pub session: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ConfirmedPlan {
    /// The paths that held `needs-plan`, and no longer do.
    pub lifted: Vec<StatePath>,
}
