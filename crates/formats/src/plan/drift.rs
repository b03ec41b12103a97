//! Telling what changed outside Terraform from code that has not been applied yet.

use std::collections::BTreeSet;

use super::{Action, Change, NotAPlan, Plan};
use crate::state::{Object, Snapshot};
use crate::value::{Strictness, Value};

/// Addresses. One may be in both lists.
#[derive(Default)]
pub struct Drift {
    /// Changed or deleted outside.
    pub outside: Vec<String>,
    /// What the code wants differs from what was last applied.
    pub unapplied: Vec<String>,
}

fn has_drifted(old: &Object, new: Option<&Object>) -> bool {
    // A provider fills in empty values as it reads, which changes nothing.
    let is_alike = |new: &Object| {
        let both = || old.attributes().zip(new.attributes());
        old.has_attributes_of(new) || both().is_some_and(|(a, b)| a.admits(&b, Strictness::Loose))
    };
    !new.is_some_and(is_alike)
}

/// `None` when only unknown values change, which follow from some other change.
fn is_from_code(change: &Change, applied: &Snapshot) -> Result<Option<bool>, NotAPlan> {
    let old = applied.objects.get(&change.key).filter(|old| !old.is_tainted);
    let is_repair = matches!(change.action, Action::Create | Action::Update | Action::Replace);
    let old = old.and_then(Object::attributes).filter(|_| is_repair && change.moved_from.is_none());
    let (Some(old), Value::Map(wanted), false) = (old, change.after()?, change.is_import) else {
        return Ok(Some(true));
    };
    let now = change.before()?;
    let differs = |from: &Value, name: &str| {
        !wanted[name].admits(from.get(name).unwrap_or(&Value::Null), Strictness::Loose)
    };
    let changed: Vec<&String> = wanted.keys().filter(|name| differs(&now, name)).collect();
    Ok((!changed.is_empty()).then(|| changed.iter().any(|name| differs(&old, name))))
}

impl Plan {
    pub fn drift(&self) -> Result<Drift, NotAPlan> {
        let applied = self.previous_state()?;
        let found = self.refreshed_state()?;
        let managed = applied.objects.iter().filter(|(_, object)| !object.is_data);
        let drifted = managed.filter(|(key, old)| has_drifted(old, found.objects.get(key)));
        let outside: BTreeSet<String> = drifted.map(|(key, _)| key.to_string()).collect();
        let mut unapplied = Vec::new();
        let mut following = Vec::new();
        for change in self.changes().filter(|it| it.does_something() && it.action != Action::Read) {
            match is_from_code(&change, &applied)? {
                Some(true) => unapplied.push(change.key.to_string()),
                Some(false) => {}
                None => following.push(change.key.to_string()),
            }
        }
        let outputs = self.output_changes().filter(Change::does_something);
        following.extend(outputs.map(|change| format!("output.{}", change.key)));
        if outside.is_empty() {
            unapplied.append(&mut following);
        }
        unapplied.sort();
        Ok(Drift { outside: outside.into_iter().collect(), unapplied })
    }
}
