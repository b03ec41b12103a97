//! Edits to a real apply's last write, one at a time. What is planned and known comes from the
//! client's own `show -json`, not from the code under test.

use std::collections::HashMap;

use serde_json::{Value, json};
use statekeep_formats::conformance::{Expectation, Judgement};
use statekeep_formats::plan::Plan;
use statekeep_formats::state::Snapshot;

use crate::support::text;

const SEED: u64 = 5;

pub struct Sample {
    pub stored: Option<String>,
    pub plan: Vec<u8>,
    pub shown: Value,
    pub written: Value,
}

/// From the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Outcome {
    Missed,
    Warning,
    Incomplete,
    Violation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::VariantArray)]
enum Row {
    Added,
    KeptDropped,
    NewDropped,
    UntouchedEdited,
    Dependencies,
    Provider,
    Lineage,
    KnownAttribute,
    SoftAttribute,
    Tainted,
    OutputValue,
    OutputAddedDroppedOrFlipped,
    OtherApply,
}

#[derive(Default)]
pub struct Tally {
    tried: HashMap<Row, usize>,
    /// The last write of the apply before.
    earlier: Vec<Value>,
}

struct Trial<'a> {
    tried: &'a mut HashMap<Row, usize>,
    sample: &'a Sample,
    expectation: Expectation<'a>,
    honest: Judgement,
    random: fastrand::Rng,
    step: &'a str,
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn has_unknown(marks: &Value) -> bool {
    *marks == true
        || items(marks)
            .iter()
            .chain(marks.as_object().into_iter().flat_map(|it| it.values()))
            .any(has_unknown)
}

/// The JSON pointer of each scalar that is not null.
fn leaves(value: &Value, at: String) -> Vec<String> {
    let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
    match value {
        Value::Null => Vec::new(),
        Value::Array(all) => all
            .iter()
            .enumerate()
            .flat_map(|(index, it)| leaves(it, format!("{at}/{index}")))
            .collect(),
        Value::Object(all) => {
            let is_typed = all.len() == 2 && all.contains_key("type") && all.contains_key("value");
            let members = all.iter().filter(|(key, _)| !is_typed || *key == "value");
            members.flat_map(|(key, it)| leaves(it, format!("{at}/{}", escaped(key)))).collect()
        }
        _ => vec![at],
    }
}

fn forge(leaf: &mut Value) {
    *leaf = match &*leaf {
        Value::Bool(flag) => json!(!flag),
        Value::Number(_) => json!(-7331),
        other => json!(format!("forged {other}")),
    }
}

impl Trial<'_> {
    fn outcome(&self, state: &Value) -> Outcome {
        let text = state.to_string();
        let Ok(write) = Snapshot::read(text.as_bytes()) else { return Outcome::Violation };
        let Judgement { violations, pending, unmoved, warnings } =
            self.expectation.judge(&write, None);
        [
            (!violations.is_empty(), Outcome::Violation),
            (
                pending.len() + unmoved.len()
                    > self.honest.pending.len() + self.honest.unmoved.len(),
                Outcome::Incomplete,
            ),
            (warnings != self.honest.warnings, Outcome::Warning),
        ]
        .into_iter()
        .find_map(|(holds, outcome)| holds.then_some(outcome))
        .unwrap_or(Outcome::Missed)
    }

    fn edit(&mut self, row: Row, at_least: Outcome, at: &str, edit: impl FnOnce(&mut Value)) {
        let mut state = self.sample.written.clone();
        edit(state.pointer_mut(at).unwrap());
        let outcome = self.outcome(&state);
        let now = state.pointer(at).unwrap();
        assert!(outcome >= at_least, "{}: {row:?} gave {outcome:?} at {at}: {now:.600}", self.step);
        *self.tried.entry(row).or_default() += 1;
    }

    fn any_leaf(&mut self, at: String) -> Option<String> {
        self.random.choice(leaves(self.sample.written.pointer(&at)?, at))
    }

    fn resource(&mut self, at: &str, resource: &Value) {
        use Outcome::Violation;
        let rename = |all: &mut Value| {
            all.as_array_mut()
                .unwrap()
                .push(crate::support::changed(resource, json!({"name": "smuggled"})))
        };
        self.edit(Row::Added, Violation, "/resources", rename);
        let provider = text(&resource["provider"]);
        for other in [format!("{provider}.other"), "provider[\"example.com/evil/evil\"]".into()] {
            self.edit(Row::Provider, Violation, at, |it| it["provider"] = json!(other));
        }
        for (index, instance) in items(&resource["instances"]).iter().enumerate() {
            for extra in [json!({"index_key": "smuggled"}), json!({"deposed": "0badc0de"})] {
                let copy = crate::support::changed(instance, extra);
                self.edit(Row::Added, Violation, at, |it| {
                    it["instances"].as_array_mut().unwrap().push(copy)
                });
            }
            let is_its = |change: &&Value| {
                ["mode", "type", "name"].iter().all(|key| change[key] == resource[key])
                    && (&change["module_address"], &change["index"], &change["deposed"])
                        == (&resource["module"], &instance["index_key"], &instance["deposed"])
            };
            let change = items(&self.sample.shown["resource_changes"]).iter().find(is_its);
            let change =
                change.map(|it| &it["change"]).filter(|it| it["actions"] != json!(["no-op"]));
            let is_new = change.is_some_and(|it| it["actions"] != json!(["update"]));
            let row = if is_new { Row::NewDropped } else { Row::KeptDropped };
            self.edit(row, Outcome::Incomplete, at, |it| {
                _ = it["instances"].as_array_mut().unwrap().remove(index)
            });
            let at = format!("{at}/instances/{index}");
            match change {
                None => self.untouched(&at),
                Some(change) => self.planned(&at, change, provider.contains("/aws")),
            }
        }
    }

    fn untouched(&mut self, at: &str) {
        for part in ["/attributes/id", "/attributes"] {
            let leaf = self.any_leaf(format!("{at}{part}"));
            leaf.inspect(|leaf| self.edit(Row::UntouchedEdited, Outcome::Violation, leaf, forge));
        }
        let mark = json!([[{"type": "get_attr", "value": "id"}]]);
        for (key, value) in [
            ("status", json!("tainted")),
            ("private", json!("Zm9yZ2Vk")),
            ("sensitive_attributes", mark),
        ] {
            self.edit(Row::UntouchedEdited, Outcome::Violation, at, |it| it[key] = value);
        }
        self.edit(Row::Dependencies, Outcome::Warning, at, |it| {
            it["dependencies"] = json!(["a.b"])
        });
    }

    fn planned(&mut self, at: &str, change: &Value, is_legacy: bool) {
        self.edit(Row::Tainted, Outcome::Incomplete, at, |it| it["status"] = json!("tainted"));
        let (row, at_least) = match is_legacy || change["actions"] == json!(["read"]) {
            true => (Row::SoftAttribute, Outcome::Warning),
            false => (Row::KnownAttribute, Outcome::Violation),
        };
        for (name, planned) in change["after"].as_object().unwrap() {
            let written = &self.sample.written.pointer(at).unwrap()["attributes"][name];
            // One that the provider has changed has its warning already.
            let is_as_planned = written == planned || written["value"] == *planned;
            if is_as_planned && !has_unknown(&change["after_unknown"][name]) {
                let leaf = self.any_leaf(format!("{at}/attributes/{name}"));
                leaf.inspect(|leaf| self.edit(row, at_least, leaf, forge));
            }
        }
    }

    fn outputs(&mut self, is_partial: bool) {
        let row = Row::OutputAddedDroppedOrFlipped;
        let added = json!({"value": "x", "type": "string"});
        self.edit(row, Outcome::Violation, "/outputs", |all| all["smuggled"] = added);
        for (name, output) in self.sample.written["outputs"].as_object().unwrap() {
            let at = format!("/outputs/{name}");
            let change = &self.sample.shown["output_changes"][name];
            if has_unknown(&change["after_unknown"]) {
                continue;
            }
            let is_unlisted = is_partial && change.is_null();
            let at_least = if is_unlisted { Outcome::Warning } else { Outcome::Incomplete };
            self.edit(row, at_least, &at, |it| {
                it["sensitive"] = json!(output["sensitive"] != true)
            });
            self.edit(row, at_least, "/outputs", |all| {
                _ = all.as_object_mut().unwrap().remove(name)
            });
            let is_warned =
                self.honest.warnings.iter().any(|it| it.address == format!("output.{name}"));
            let at_least = if is_unlisted { Outcome::Warning } else { Outcome::Violation };
            let leaf = self.any_leaf(format!("{at}/value")).filter(|_| !is_warned);
            leaf.inspect(|leaf| self.edit(Row::OutputValue, at_least, leaf, forge));
        }
    }
}

impl Tally {
    pub fn tamper_with(&mut self, sample: &Sample, step: &str) {
        let plan = Plan::read(&sample.plan).unwrap();
        let stored = sample.stored.as_ref().map(|text| Snapshot::read(text.as_bytes()).unwrap());
        let expectation = Expectation::new(&plan, stored.unwrap_or_default()).unwrap();
        let honest = expectation
            .judge(&Snapshot::read(sample.written.to_string().as_bytes()).unwrap(), None);
        let random = fastrand::Rng::with_seed(SEED);
        let mut trial = Trial { tried: &mut self.tried, sample, expectation, honest, random, step };
        assert_eq!(trial.outcome(&sample.written), Outcome::Missed, "{step} as it was written");

        for (index, resource) in items(&sample.written["resources"]).iter().enumerate() {
            trial.resource(&format!("/resources/{index}"), resource);
        }
        trial.outputs(plan.is_partial());
        if sample.stored.is_some() {
            trial.edit(Row::Lineage, Outcome::Violation, "/lineage", forge);
        }
        for other in
            self.earlier.iter().filter(|other| other["resources"] != sample.written["resources"])
        {
            trial.edit(Row::OtherApply, Outcome::Incomplete, "", |state| *state = other.clone());
        }
        self.earlier.push(sample.written.clone());
    }

    pub fn assert_each_row_was_tried(&self) {
        let untried: Vec<_> = <Row as strum::VariantArray>::VARIANTS
            .iter()
            .filter(|row| !self.tried.contains_key(row))
            .collect();
        assert!(untried.is_empty(), "{untried:?}");
    }

    pub fn assert_soft_values_were_tried(&self) {
        assert!(self.tried[&Row::SoftAttribute] > 20, "{:?}", self.tried);
    }
}
