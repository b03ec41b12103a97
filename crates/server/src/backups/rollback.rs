//! What a restore undoes, by the audit events that were shipped after the backup was taken.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use statekeep_api::{Event, StatePath};

#[derive(Default, Serialize)]
pub struct Rollback {
    /// Their secrets are in history again.
    pub purged_paths: BTreeSet<StatePath>,
    /// They work again.
    pub revoked_tokens: BTreeSet<String>,
    pub revoked_principals: BTreeSet<String>,
    /// Applied since, though the restored store does not know it.
    pub used_plans: BTreeSet<String>,
    /// The highest serial written since, by path.
    pub later_serials: BTreeMap<StatePath, i64>,
    /// Events after the backup's last one.
    pub events: u64,
}

impl Rollback {
    pub fn add(&mut self, event: &Event) {
        self.events += 1;
        let text =
            |key: &str| event.details.get(key).and_then(|value| value.as_str()).map(String::from);
        let serial = event.details.get("serial").and_then(|serial| serial.as_i64());
        match (event.action.as_str(), event.path.clone()) {
            _ if event.outcome != "ok" => {}
            ("secrets.purge", path) => self.purged_paths.extend(path),
            ("token.revoke", _) => self.revoked_tokens.extend(text("name")),
            ("principal.revoke", _) => self.revoked_principals.extend(text("revoked")),
            ("run.start", _) => self.used_plans.extend(text("plan_id")),
            (_, Some(path)) => {
                if let Some(serial) = serial.filter(|_| text("digest").is_some()) {
                    let highest = self.later_serials.entry(path).or_insert(serial);
                    *highest = serial.max(*highest);
                }
            }
            _ => {}
        }
    }
}
