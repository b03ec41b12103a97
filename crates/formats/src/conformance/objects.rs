//! Each object of a write is done, pending or a violation.

use std::collections::{BTreeSet, HashMap};

use Outcome::*;

use super::{Expectation, Judgement, remark};
use crate::address::{Key, across_registries};
use crate::plan::{Action, Change};
use crate::state::{Object, Snapshot};
use crate::value::{Strictness, Value};

const MOST_NAMED: usize = 5;

enum Outcome {
    Done,
    Warned(String),
    Pending,
    Unmoved,
    Violation(String),
}

fn violation(message: &str) -> Outcome {
    Violation(message.into())
}

/// The first attributes of `actual` that are not `allowed`, as text.
fn offenders(planned: &Value, actual: &Value, allowed: impl Fn(&str, &Value) -> bool) -> String {
    let (Value::Map(planned), Value::Map(actual)) = (planned, actual) else { return "all".into() };
    let names: BTreeSet<&String> = planned.keys().chain(actual.keys()).collect();
    let wrong =
        names.into_iter().filter(|name| !actual.get(*name).is_some_and(|it| allowed(name, it)));
    wrong.take(MOST_NAMED).map(String::as_str).collect::<Vec<_>>().join(", ")
}

/// One write, with what has to be looked up in it more than once.
struct Write<'w, 'a> {
    state: &'w Snapshot<'a>,
    /// How many objects it has deposed at each address.
    deposed: HashMap<&'w str, usize>,
}

impl Expectation<'_> {
    pub(super) fn judge_objects(
        &self,
        state: &Snapshot,
        earlier: Option<&Snapshot>,
        judgement: &mut Judgement,
    ) {
        let mut write = Write { state, deposed: HashMap::new() };
        for key in state.objects.keys().filter(|key| self.is_newly_deposed(key)) {
            *write.deposed.entry(&key.address).or_default() += 1;
        }
        let all =
            self.refreshed.objects.keys().chain(self.changes.keys()).chain(state.objects.keys());
        for key in all.collect::<BTreeSet<_>>() {
            let change = self.changes.get(key);
            let object = state.objects.get(key);
            let standing = match object {
                Some(object) if !self.has_its_provider(key, object) => {
                    let is_new = change.is_none()
                        && key.deposed.is_empty()
                        && !self.refreshed.objects.contains_key(key);
                    violation(if is_new {
                        "it is not in the plan"
                    } else {
                        "its provider has changed"
                    })
                }
                _ if earlier.is_some_and(|earlier| self.has_gone_back(key, earlier, object)) => {
                    violation("it differs from what an earlier write of this run made it")
                }
                Some(object) if self.is_newly_deposed(key) => {
                    self.judge_deposed(key, object, &write)
                }
                Some(object) => self.judge_present(key, change, object),
                None => self.judge_absent(key, change, &write),
            };
            let action =
                || change.filter(|it| it.action != Action::Nothing).map(|it| it.action.to_string());
            let fallback = if key.deposed.is_empty() { "refresh" } else { "delete" };
            let to_do = || remark(key, action().unwrap_or_else(|| fallback.into()));
            match standing {
                Done => {}
                Warned(message) => judgement.warnings.push(remark(key, message)),
                Pending => judgement.pending.push(to_do()),
                Unmoved => judgement.unmoved.push(to_do()),
                Violation(message) => judgement.violations.push(remark(key, message)),
            }
        }
    }

    fn is_newly_deposed(&self, key: &Key) -> bool {
        !key.deposed.is_empty()
            && !self.refreshed.objects.contains_key(key)
            && ![key, &self.stored_key(key)].iter().any(|key| self.stored.objects.contains_key(key))
    }

    fn has_its_provider(&self, key: &Key, object: &Object) -> bool {
        let stored = [key, &self.stored_key(key)].map(|key| self.stored.objects.get(key));
        let is_kept = |old: &&Object| {
            old.is_same_as(object)
                && across_registries(&old.provider) == across_registries(&object.provider)
        };
        self.providers.contains(&(object.resource.clone(), object.provider.clone()))
            || stored.iter().flatten().any(is_kept)
    }

    /// OpenTofu builds a write in mid-apply on the stored state, not on the refreshed one.
    fn is_untouched(&self, key: &Key, object: &Object) -> bool {
        self.refreshed.objects.get(key).is_some_and(|old| old.is_same_as(object))
            || self.is_as_stored(key, object)
    }

    /// What was unknown in the plan is fixed by the first write that shows it.
    fn has_gone_back(&self, key: &Key, earlier: &Snapshot, now: Option<&Object>) -> bool {
        let makes = |it: &Change| matches!(it.action, Action::Create | Action::Replace);
        let made = earlier.objects.get(key).filter(|_| self.changes.get(key).is_some_and(makes));
        let is_old = |made: &Object| {
            let old =
                [self.refreshed.objects.get(key), self.stored.objects.get(&self.stored_key(key))];
            old.iter().flatten().any(|old| old.has_attributes_of(made))
        };
        made.is_some_and(|made| {
            !is_old(made) && !now.is_some_and(|now| now.has_attributes_of(made))
        })
    }

    fn judge_deposed(&self, key: &Key, object: &Object, write: &Write) -> Outcome {
        let current = Key { address: key.address.clone(), deposed: String::new() };
        let is_planned = self.changes.get(&current).is_some_and(|change| change.creates_first);
        let old = [
            self.refreshed.objects.get(&current),
            self.stored.objects.get(&self.stored_key(&current)),
        ];
        let is_old = old.iter().flatten().any(|old| old.is_like(object));
        match is_planned && is_old && write.deposed.get(key.address.as_str()) == Some(&1) {
            true => Pending,
            false => violation("it is a deposed object that the plan does not account for"),
        }
    }

    fn judge_absent(&self, key: &Key, change: Option<&Change>, write: &Write) -> Outcome {
        let old = self.refreshed.objects.get(key);
        let source = self.stored_key(key);
        let is_new = !self.stored.objects.contains_key(&source);
        let is_still_to_come = change.is_some_and(|change| change.is_import)
            || is_new && old.is_some_and(|old| old.is_data)
            || source != *key && write.state.objects.contains_key(&source);
        match change.map_or(Action::Nothing, |change| change.action) {
            Action::Delete | Action::Forget => Done,
            Action::Nothing if old.is_none() => Done,
            Action::Nothing
                if old.is_some_and(|old| old.is_data) && self.plan.mode() == "destroy" =>
            {
                Done
            }
            Action::Create | Action::Read => Pending,
            Action::Replace if change.is_some_and(|change| !change.creates_first) => Pending,
            Action::Replace if write.deposed.contains_key(key.address.as_str()) => Pending,
            _ if is_still_to_come => Pending,
            _ => violation("it was dropped from the state, and the plan does not destroy it"),
        }
    }

    fn judge_present(&self, key: &Key, change: Option<&Change>, object: &Object) -> Outcome {
        let old = self.refreshed.objects.get(key);
        match change.filter(|change| change.action != Action::Nothing) {
            None => self.judge_unplanned(key, change, object),
            Some(Change { action: Action::Delete | Action::Forget, .. }) => {
                // A provider may change its private data as it fails.
                match old.is_some_and(|old| old.is_like(object)) || self.is_as_stored(key, object) {
                    true => Pending,
                    false => violation("it has changed, and the plan only removes it"),
                }
            }
            Some(change) => match change.after().ok().zip(object.attributes()) {
                Some((planned, actual)) => self.judge_planned(change, object, &planned, &actual),
                None => violation("its attributes cannot be read"),
            },
        }
    }

    fn judge_unplanned(&self, key: &Key, change: Option<&Change>, object: &Object) -> Outcome {
        let old = self.refreshed.objects.get(key);
        let has_marks = |old: &Object| {
            old.has_marks_of(object)
                || change.is_some_and(|it| {
                    it.marks_after() == object.marks() && it.marks_after().is_superset(&old.marks())
                })
        };
        match old {
            Some(old) if old.is_same_as(object) && has_marks(old) => match old
                .has_ordering_of(object)
            {
                true => Done,
                false => Warned("its dependencies or create_before_destroy have changed".into()),
            },
            _ if self.is_as_stored(key, object) => Pending,
            None => violation("it was added, and the plan does not create it"),
            Some(old) if old.is_same_as(object) => {
                violation("its sensitive marks have changed, and the plan leaves it alone")
            }
            Some(_) => violation("it has changed, and the plan leaves it alone"),
        }
    }

    fn judge_planned(
        &self,
        change: &Change,
        object: &Object,
        planned: &Value,
        actual: &Value,
    ) -> Outcome {
        let key = &change.key;
        let is_update = change.action == Action::Update;
        let old = self.refreshed.objects.get(key);
        let strictness = if change.is_soft { Strictness::Loose } else { Strictness::Exact };
        let admits = |name: &str, value: &Value| {
            planned.get(name).is_some_and(|it| it.admits(value, strictness))
        };
        let is_whole = match old.filter(|_| is_update) {
            Some(old) => {
                (old.is_tainted, old.schema_version) == (object.is_tainted, object.schema_version)
            }
            None => !object.is_tainted,
        };
        // Done comes first: a replacement can equal the old object.
        if is_whole && matches!(actual, Value::Map(_)) && planned.admits(actual, strictness) {
            let marks = object.marks();
            let is_kept = |path: &Vec<String>| {
                marks.iter().any(|mark| path.starts_with(mark) || mark.starts_with(path))
            };
            return match change.marks_after().iter().all(is_kept) {
                true => Done,
                false => Warned("a value that the plan marks sensitive has lost its mark".into()),
            };
        }
        if self.is_untouched(key, object) {
            return if change.is_soft && is_whole { Unmoved } else { Pending };
        }
        let wrong = offenders(planned, actual, admits);
        let is_half_updated = || {
            let old = old.and_then(Object::attributes).unwrap_or(Value::Null);
            offenders(planned, actual, |name, value| {
                admits(name, value) || old.get(name) == Some(value)
            })
            .is_empty()
        };
        match (is_whole, is_update) {
            (true, _) if change.is_soft => {
                Warned(format!("its provider stored other values than planned for {wrong}"))
            }
            (true, true) if is_half_updated() => Pending,
            (false, true) => {
                violation("its status or schema version has changed, and the plan only updates it")
            }
            (false, false) if change.is_soft || planned.admits(actual, Strictness::Partial) => {
                Pending
            }
            _ => Violation(format!("it has other values than planned for {wrong}")),
        }
    }
}
