//! Whether a plan belongs to the stored state, and whether a write is that plan's doing.
//! `docs/plan-check.md` gives the rule.

mod admission;
mod objects;
mod outputs;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::{Deserialize, Serialize};

pub use self::admission::Refusal;
use crate::address::{Key, Resource, across_registries};
use crate::plan::{Change, NotAPlan, Plan};
use crate::state::{Object, Snapshot, provider_source};

/// Its text names addresses and attributes, and holds no value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remark {
    pub address: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Judgement {
    pub violations: Vec<Remark>,
    pub warnings: Vec<Remark>,
    /// What the plan has yet to do. The message is the action.
    pub pending: Vec<Remark>,
    /// Legacy-SDK objects that look as they did. Either the change has not been made, or it was
    /// made and the provider reads back the old values.
    pub unmoved: Vec<Remark>,
}

/// A plan, held against the state that was stored when it was made.
pub struct Expectation<'a> {
    plan: &'a Plan,
    stored: Snapshot<'a>,
    refreshed: Snapshot<'a>,
    changes: BTreeMap<Key, Change<'a>>,
    /// The old address of each moved instance, by its new one.
    sources: HashMap<String, String>,
    /// Each resource with a provider configuration that it may have.
    providers: HashSet<(String, String)>,
}

fn remark(address: impl ToString, message: impl Into<String>) -> Remark {
    Remark { address: address.to_string(), message: message.into() }
}

impl<'a> Expectation<'a> {
    /// `stored` is empty for a path with no state.
    pub fn new(plan: &'a Plan, stored: Snapshot<'a>) -> Result<Self, NotAPlan> {
        let refreshed = plan.refreshed_state()?;
        let mut changes = BTreeMap::new();
        for change in plan.changes() {
            if changes.insert(change.key.clone(), change).is_some() {
                return Err(NotAPlan::Member("tfplan"));
            }
        }
        let planned = changes.values().map(|it| (Resource::whole(&it.key.address), it.provider));
        let known =
            refreshed.objects.values().map(|it| (it.resource.as_str(), it.provider.as_str()));
        let providers = planned.chain(known).map(|(a, b)| (a.into(), b.into())).collect();
        let sources = plan.moves().into_iter().map(|(from, to)| (to, from)).collect();
        Ok(Self { plan, stored, refreshed, changes, sources, providers })
    }

    pub fn changes(&self) -> impl Iterator<Item = &Change<'a>> {
        self.changes.values()
    }

    pub fn stored(&self) -> &Snapshot<'a> {
        &self.stored
    }

    pub fn refreshed(&self) -> &Snapshot<'a> {
        &self.refreshed
    }

    /// The source address of every provider that the apply would run.
    pub fn provider_sources(&self) -> BTreeSet<&str> {
        self.providers.iter().map(|(_, provider)| provider_source(provider)).collect()
    }

    /// The key under which the stored state has an object that the plan knows by `key`.
    pub fn stored_key(&self, key: &Key) -> Key {
        let address = self.sources.get(&key.address).unwrap_or(&key.address).clone();
        Key { address, deposed: key.deposed.clone() }
    }

    fn is_as_stored(&self, key: &Key, object: &Object) -> bool {
        let stored = [key, &self.stored_key(key)].map(|key| self.stored.objects.get(key));
        stored.iter().flatten().any(|it| it.is_same_as(object) && it.has_marks_of(object))
    }

    /// What is left to do if the apply writes nothing.
    pub fn judge_unwritten(&self) -> Judgement {
        let mut judgement = Judgement::default();
        self.judge_objects(&self.stored, None, &mut judgement);
        self.judge_outputs(&self.stored, &mut judgement);
        let Judgement { violations, mut pending, unmoved, .. } = judgement;
        pending.extend(violations.into_iter().map(|it| remark(it.address, "refresh")));
        Judgement { pending, unmoved, ..Judgement::default() }
    }

    /// `earlier` is the run's write before this one.
    pub fn judge(&self, write: &Snapshot, earlier: Option<&Snapshot>) -> Judgement {
        let mut judgement = Judgement::default();
        let mut refuse = |message: &str| judgement.violations.push(remark("state", message));
        let last = earlier.unwrap_or(&self.stored);
        if !last.lineage.is_empty() && write.lineage != last.lineage {
            refuse("its lineage has changed");
        }
        if write.client_version != self.plan.client_version() {
            refuse("another version of the client wrote it than made the plan");
        }
        let named =
            self.stored.providers.iter().chain(&self.refreshed.providers).map(String::as_str);
        let named: HashSet<String> =
            named.chain(self.provider_sources()).map(across_registries).collect();
        if write.providers.iter().any(|source| !named.contains(&across_registries(source))) {
            refuse("it names a provider that the plan does not");
        }
        self.judge_objects(write, earlier, &mut judgement);
        self.judge_outputs(write, &mut judgement);
        judgement
    }
}
