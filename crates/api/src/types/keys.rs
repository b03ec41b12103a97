use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Backup, Time};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct KeyStatus {
    /// Where the configured key is.
    pub configured: String,
    /// False while the store is under a `previous_key`, or the configured key does not answer.
    pub is_in_use: bool,
    /// Why the configured key does not answer.
    pub unusable: Option<String>,
    /// How long the server goes on after a key is disabled.
    pub cache_seconds: u64,
    /// Every root key that something depends on, the current one first.
    pub keys: Vec<RootKeyUse>,
    /// The latest.
    pub rotation: Option<Rotation>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RootKeyUse {
    pub id: String,
    /// New states go under it.
    pub current: bool,
    /// The server does not start without it.
    pub needed: bool,
    pub states: i64,
    pub versions: i64,
    pub quarantined: i64,
    pub plans: i64,
    pub backups: Vec<Backup>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rotate {
    /// Also replace every state's key and seal all content again.
    pub reencrypt: bool,
    /// Let the old key go although something did not read back.
    pub despite_damage: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum RotationPhase {
    /// For every replica to open the new key.
    Waiting,
    Rewrapping,
    Reencrypting,
    ReadingBack,
    /// Something did not read back, so the old key stays.
    Stalled,
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rotation {
    pub number: i64,
    pub phase: RotationPhase,
    pub old_key: String,
    pub new_key: String,
    pub reencrypt: bool,
    pub despite_damage: bool,
    pub started_by: String,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    pub read_back: Reopened,
    /// What it is waiting for, if anything.
    #[serde(rename = "hindrance")]
    pub blocked_by: Option<String>,
}

/// A count of what was decrypted and checked.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Reopened {
    pub versions: i64,
    pub quarantined: i64,
    pub plans: i64,
    pub damaged: i64,
    /// The first 100.
    pub damage: Vec<String>,
}

impl Reopened {
    pub fn add(&mut self, checks: Vec<crate::StateCheck>) {
        for check in checks {
            self.versions += check.versions;
            self.quarantined += check.quarantined;
            self.plans += check.plans;
            check.damage.into_iter().for_each(|damage| self.note(damage.cause));
        }
    }

    pub fn note(&mut self, damage: String) {
        self.damaged += 1;
        if self.damage.len() < 100 {
            self.damage.push(damage);
        }
    }
}
