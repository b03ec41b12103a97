//! Each output of a write is done, pending or a violation.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{Expectation, Judgement, remark};
use crate::plan::{Action, Change};
use crate::state::{Output, Snapshot};
use crate::value::{Strictness, Value};

/// A null output is not stored.
fn fits(planned: &Value, is_sensitive: bool, output: Option<&Output>) -> bool {
    let actual = output.map_or(Some(Value::Null), Output::value);
    output.is_none_or(|output| output.sensitive == is_sensitive)
        && actual.is_some_and(|actual| planned.admits(&actual, Strictness::Exact))
}

impl Expectation<'_> {
    /// The outputs that are sensitive as stored, and that the plan's code no longer calls so.
    pub fn bared_outputs(&self) -> BTreeSet<String> {
        let was_sensitive =
            |name: &String| self.stored.outputs.get(name).is_some_and(|old| old.sensitive);
        let updated = self.plan.output_changes().filter(|change| change.action == Action::Update);
        let configuration = LazyCell::new(|| self.plan.configuration());
        updated
            .map(|change| change.key.address)
            .filter(|name| was_sensitive(name) && !configuration.keeps_sensitive(name))
            .collect()
    }

    pub(super) fn judge_outputs(&self, write: &Snapshot, judgement: &mut Judgement) {
        let changes: BTreeMap<String, Change> =
            self.plan.output_changes().map(|change| (change.key.address.clone(), change)).collect();
        // The apply works a partly unknown output out anew, known parts and all.
        let may_shift =
            self.changes().any(|change| change.is_soft) || self.plan.depends_on_runner();
        let bared = self.bared_outputs();
        let configuration = LazyCell::new(|| self.plan.configuration());
        let names = [write, &self.stored, &self.refreshed].map(|state| state.outputs.keys());
        for name in names.into_iter().flatten().chain(changes.keys()).collect::<BTreeSet<_>>() {
            let output = write.outputs.get(name);
            let is_as_in = |state: &Snapshot| match (state.outputs.get(name), output) {
                (Some(old), Some(output)) => old.is_same_as(output),
                (old, output) => old.is_none() && output.is_none(),
            };
            let is_old = is_as_in(&self.stored) || is_as_in(&self.refreshed);
            let say = |message: &str| remark(format!("output.{name}"), message);
            let Some(change) = changes.get(name) else {
                let was_sensitive = self.stored.outputs.get(name).is_some_and(|old| old.sensitive);
                let is_bared = was_sensitive && output.is_some_and(|output| !output.sensitive);
                let is_known = || {
                    self.stored.outputs.contains_key(name) || configuration.outputs.contains(name)
                };
                if !is_old && self.plan.is_partial() && !is_bared && is_known() {
                    judgement
                        .warnings
                        .push(say("it has changed, and the partial plan does not list it"));
                } else if !is_old {
                    judgement.violations.push(say("it has changed, and the plan leaves it alone"));
                }
                continue;
            };
            let planned = change.after().unwrap_or(Value::Null);
            let is_loose = may_shift && !planned.is_known();
            let is_sensitive = change.is_sensitive_output && !bared.contains(name);
            match output {
                _ if fits(&planned, is_sensitive, output) => {}
                _ if is_old => judgement.pending.push(say(&change.action.to_string())),
                Some(output) if is_loose && output.sensitive == is_sensitive => {
                    judgement.warnings.push(say("its known parts are not the planned ones"));
                }
                _ => judgement.violations.push(say("it is not the planned value or sensitivity")),
            }
        }
    }
}
