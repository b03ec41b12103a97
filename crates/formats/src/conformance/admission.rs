//! Clients compare only a plan's serial and lineage with the stored state. A plan made from a
//! doctored copy passes that, and its apply drops an entry with "0 to destroy".

use std::collections::HashMap;

use super::Expectation;
use crate::address;
use crate::address::Key;
use crate::lockfile::BUILT_IN;
use crate::plan::{Action, Change, NotAPlan};
use crate::state::{Object, Snapshot};
use crate::value::{Strictness, Value};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}. Plan again, with plan encryption off, and send the file unchanged")]
    Unreadable(#[from] NotAPlan),
    #[error("planning it ended in an error, so it is partial. Fix the error and plan again")]
    Errored,
    #[error("it defers changes, which cannot be reviewed. Plan without deferral")]
    Deferred,
    #[error("the client marks it as one that it will not apply. Plan again without -refresh-only")]
    Inapplicable,
    #[error(
        "it has an unknown action for {0}, which this release cannot check. Upgrade statekeep, or make the change another way"
    )]
    UnknownAction(String),
    #[error(
        "its backend is not `http`, so its apply would write elsewhere. Use an empty `backend \"http\" {{}}`"
    )]
    OtherBackend,
    #[error(
        "it has the backend's `{0}` baked in, which its apply would use in place of the run's. Remove that from the backend block and from -backend-config, and initialise with -reconfigure"
    )]
    BakedIn(&'static str),
    #[error("it was made for another state: the lineage differs. Plan against this path")]
    OtherLineage,
    #[error(
        "it is stale: it was made at serial {planned}, and the state is at {stored}. Plan again"
    )]
    OtherSerial { planned: i64, stored: i64 },
    #[error("it was not made from the stored state: {0} {1}. Plan again, against this path")]
    Doctored(String, &'static str),
    #[error(
        "the provider {0} has no entry in its lock file. Run `init` or `providers lock`, commit .terraform.lock.hcl, and plan again"
    )]
    Unlocked(String),
}

/// Data sources are left out: they move with their module, and the plan has no record of that.
fn managed<'s, 'a>(state: &'s Snapshot<'a>) -> impl Iterator<Item = (&'s Key, &'s Object<'a>)> {
    state.objects.iter().filter(|(_, object)| !object.is_data)
}

fn id_of(object: &Object) -> Option<String> {
    match object.attributes()?.get("id")? {
        Value::Text(id) => Some(id.clone()),
        _ => None,
    }
}

impl Expectation<'_> {
    pub fn admit(&self) -> Result<(), Refusal> {
        let message = &self.plan.message;
        let outputs: Vec<Change> = self.plan.output_changes().collect();
        let unknown = self.changes().chain(&outputs).find(|it| it.action == Action::Unknown);
        let has_changes = self.changes().chain(&outputs).any(Change::does_something);
        let planned = self.refreshed.serial;
        let stored = self.stored.serial;
        match self.plan.backend()? {
            _ if message.errored => Err(Refusal::Errored),
            _ if !message.deferred.is_empty() => Err(Refusal::Deferred),
            _ if message.complete && !message.applyable && has_changes => {
                Err(Refusal::Inapplicable)
            }
            ("http", Some(setting)) => Err(Refusal::BakedIn(setting)),
            ("http", None) => {
                unknown.map_or(Ok(()), |it| Err(Refusal::UnknownAction(it.key.to_string())))
            }
            _ => Err(Refusal::OtherBackend),
        }?;
        if self.refreshed.lineage != self.stored.lineage && !self.refreshed.lineage.is_empty() {
            return Err(Refusal::OtherLineage);
        }
        if (planned, &self.refreshed.lineage) != (stored, &self.stored.lineage) {
            return Err(Refusal::OtherSerial { planned, stored });
        }
        self.require_same_keys()?;
        self.require_same_starting_values()?;
        for output in outputs {
            output.after()?;
        }
        let locks = self.plan.locks()?;
        let is_locked = |source: &&str| *source == BUILT_IN || locks.contains_key(*source);
        match self.provider_sources().into_iter().find(|source| !is_locked(source)) {
            Some(source) => Err(Refusal::Unlocked(source.into())),
            None => Ok(()),
        }
    }

    fn is_import(&self, key: &Key) -> bool {
        self.changes.get(key).is_some_and(|change| change.is_import)
    }

    fn require_same_keys(&self) -> Result<(), Refusal> {
        let previous = self.plan.previous_state()?;
        let mut unmatched: HashMap<&Key, &Object> = managed(&self.stored).collect();
        let mut added = Vec::new();
        for (key, object) in managed(&previous) {
            if unmatched.remove(&self.stored_key(key)).is_none() && !self.is_import(key) {
                added.push((key, object));
            }
        }
        // A plan to destroy makes its moves without a record of them.
        let mut by_id: HashMap<Option<String>, Vec<&Key>> = HashMap::new();
        unmatched
            .iter()
            .for_each(|(key, object)| by_id.entry(id_of(object)).or_default().push(key));
        let may_move = self.plan.mode() == "destroy";
        for (key, object) in added {
            if by_id.get_mut(&id_of(object)).filter(|_| may_move).and_then(Vec::pop).is_none() {
                return Err(Refusal::Doctored(key.to_string(), "is in the plan's copy of it only"));
            }
        }
        if let Some(key) = by_id.into_values().flatten().min() {
            return Err(Refusal::Doctored(
                key.to_string(),
                "is missing from the plan's copy of it",
            ));
        }
        let is_new = |key: &&Key| !previous.objects.contains_key(key) && !self.is_import(key);
        match managed(&self.refreshed).map(|(key, _)| key).find(is_new) {
            Some(key) => Err(Refusal::Doctored(key.to_string(), "appears in a refresh")),
            None => Ok(()),
        }
    }

    /// The review shows a change's own `before`, while the apply starts from the refreshed state.
    fn require_same_starting_values(&self) -> Result<(), Refusal> {
        for change in self.changes().filter(|change| change.does_something()) {
            let object = self.refreshed.objects.get(&change.key);
            let (before, _) = (change.before()?, change.after()?);
            let is_data = address::Resource::of(&change.key.address).data;
            let start = object.map_or(Some(Value::Null), Object::attributes);
            if !is_data && !start.is_some_and(|start| before.admits(&start, Strictness::Loose)) {
                let cause = "has other values in its change than in the plan's state";
                return Err(Refusal::Doctored(change.key.to_string(), cause));
            }
        }
        Ok(())
    }
}
