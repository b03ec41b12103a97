//! The planner's variables and data sources. An apply takes them from the plan, and no change shows
//! what they add to a command or to a value that is still unknown. So each that is not as it was in
//! the last run is shown. One that reaches a provider's settings or a provisioner is a risk too.

use std::collections::{BTreeMap, HashSet};

use statekeep_api::{AttributeChange, Change, Masked};
use statekeep_formats::address::{Resource, module_calls};
use statekeep_formats::diff::RawChange;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::plan::inputs::{Source, attribute_of};
use statekeep_formats::plan::{Action, NotAPlan};
use statekeep_scan::mask::Masker;
use statekeep_scan::{Hint, hint};

use crate::masking::shown;
use crate::risks::{RawRisk, risk};
use crate::sources::{Sources, Step, unreadable};

#[derive(Default)]
pub struct Inputs {
    /// Of all of them, for the next plan to be compared with.
    pub fingerprints: BTreeMap<String, String>,
    /// The same, less the sensitive variables that steer nothing, as each job may have its own.
    pub fingerprint: String,
    pub risks: Vec<RawRisk>,
    pub shown: Vec<Change>,
}

/// The entry's attribute that the source names, or `Some(None)` for all of them.
fn part_of<'s>(source: &'s Source, entry: &Entry) -> Option<Option<&'s str>> {
    match source {
        Source::Variable(name) => {
            let found = entry.address.strip_prefix("var.").filter(|_| entry.kind == Kind::Value)?;
            name.as_ref().is_none_or(|name| name == found).then_some(None)
        }
        Source::Data { module, resource_type, name, attribute } => {
            let is_it = entry.kind == Kind::Data
                && entry.part == Some("tfstate")
                && (&entry.resource_type, &entry.name) == (resource_type, name)
                && module_calls(&entry.module).join(".") == *module;
            is_it.then_some(attribute.as_deref())
        }
    }
}

impl Inputs {
    /// Notes a value. If that is the first time, and it is not the last run's, returns how it stands.
    fn note(
        &mut self,
        sources: &Sources,
        name: &str,
        raw: &RawChange,
        is_essential: bool,
    ) -> Option<&'static str> {
        let values = raw
            .attributes
            .iter()
            .map(|(path, [_, value])| (path, value.as_ref().map(|it| &it.text)));
        let spelt = serde_json::json!([raw.address, Vec::from_iter(values)]).to_string();
        let fingerprint = sources.fingerprints.fingerprint(spelt.as_bytes());
        // The name may have a secret for a key, and the facts are kept for good.
        let key = sources.fingerprints.fingerprint(name.as_bytes());
        let last = sources.history.inputs.get(&key);
        if self.fingerprints.insert(key, fingerprint.clone()).is_some() {
            return None;
        }
        self.fingerprint.extend(is_essential.then_some(&*fingerprint));
        match last {
            None => Some("is new"),
            Some(last) => (*last != fingerprint).then_some("differs from the last run's"),
        }
    }
}

/// `entries` are the plan's own, and `states` those of the stored and the refreshed state.
pub fn of(
    sources: &Sources,
    masker: &Masker,
    entries: &[Entry],
    [stored, refreshed]: [&[Entry]; 2],
    steps: &[Step],
) -> Result<Inputs, NotAPlan> {
    let provisioned = steps
        .iter()
        .filter(|it| [Action::Create, Action::Replace, Action::Delete].contains(&it.change.action));
    let owners: HashSet<String> = provisioned
        .map(|step| {
            let Resource { module, resource_type, name, .. } =
                Resource::of(&step.change.key.address);
            [module_calls(module), vec![resource_type, name]].concat().join(".")
        })
        .collect();
    // A `removed` block's owner is its module alone.
    let runs = |owner: &str| owners.contains(owner) || owner.is_empty() || owner.ends_with('.');
    let candidates: Vec<&Entry> = entries.iter().filter(|it| it.kind != Kind::Managed).collect();
    let mut inputs = Inputs::default();
    let mut changed = Vec::new();
    for (source, used_in) in sources.plan.inputs(runs, |setting| hint(setting) >= Hint::Secret) {
        for (entry, part) in candidates.iter().filter_map(|it| Some((*it, part_of(&source, it)?))) {
            let mut raw = RawChange::of(&entry.address, None, Some(entry)).map_err(unreadable)?;
            raw.attributes.retain(|path, _| part.is_none_or(|part| attribute_of(path) == part));
            let name =
                part.map_or(entry.address.clone(), |part| format!("{}.{part}", entry.address));
            if let Some(standing) = inputs.note(sources, &name, &raw, true) {
                let message = format!("reaches {used_in}, and {standing}");
                inputs.risks.push(risk("input", &name, message));
                changed.push(raw);
            }
        }
    }
    // With no change, nothing is worked out from the others.
    if !steps.is_empty() {
        for entry in candidates.iter().filter(|it| part_of(&Source::Variable(None), it).is_some()) {
            let raw = RawChange::of(&entry.address, None, Some(entry)).map_err(unreadable)?;
            if inputs.note(sources, &entry.address, &raw, entry.marks.is_empty()).is_some() {
                changed.push(raw);
            }
        }
        changed.extend(sources.plan.data_differences(stored, refreshed).map_err(unreadable)?);
    }
    let is_empty = Vec::from_iter(changed.iter().map(|it| it.attributes.is_empty()));
    inputs.shown = masker.inputs(changed).into_iter().map(shown).collect();
    for (input, _) in inputs.shown.iter_mut().zip(is_empty).filter(|(_, is_empty)| *is_empty) {
        let path = Masked::fixed("value");
        let after = Some(Masked::fixed("(empty or null)"));
        input.attributes.push(AttributeChange { path, before: None, after });
    }
    Ok(inputs)
}
