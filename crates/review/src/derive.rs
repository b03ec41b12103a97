//! From a plan and the stored state to a masked review.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use statekeep_api::{AttributeChange, Change, Counts, Masked, ReviewContent};
use statekeep_formats::conformance::Expectation;
use statekeep_formats::diff::RawChange;
use statekeep_formats::entry::{Entry, Kind, Marks};
use statekeep_formats::plan::{Action, NotAPlan};
use statekeep_formats::state;
use statekeep_formats::state::NotAState;
use statekeep_scan::Scanner;
use statekeep_scan::mask::Masker;

use crate::masking::shown;
use crate::sources::{Sources, Step, unreadable};
use crate::{changes, inputs, risks};

pub struct Derived {
    pub review: ReviewContent,
    pub counts: Counts,
    pub changed_outputs: BTreeSet<String>,
    pub inputs: BTreeMap<String, String>,
    pub inputs_fingerprint: String,
    /// The values that the path is to go on hiding once the plan is applied.
    pub marked: Vec<String>,
}

fn by_address<'e, 'a>(entries: &'e [Entry<'a>]) -> HashMap<&'e str, &'e Entry<'a>> {
    entries.iter().map(|entry| (entry.address.as_str(), entry)).collect()
}

/// The entries whose secrets a mask must learn. The stored state was scanned when it was written, so
/// of what the plan leaves as it is, only those are needed whose values may be too plain to be known.
fn unscanned<'a>(
    scanner: &Scanner,
    all: [&[Entry<'a>]; 2],
    [old, start]: [&HashMap<&str, &Entry>; 2],
    steps: &[Step],
) -> Vec<Entry<'a>> {
    let changing: HashSet<&str> =
        steps.iter().flat_map(|step| step.sides.iter().flatten()).map(|it| &*it.address).collect();
    let is_as_stored = |entry: &Entry| {
        let is_same = |side: &&HashMap<&str, &Entry>| {
            side.get(&*entry.address).is_some_and(|it| it.is_spelt_as(entry))
        };
        [old, start].iter().all(is_same) && !changing.contains(&*entry.address)
    };
    let may_be_plain = |entry: &Entry| !entry.marks.is_empty() || scanner.catalog.lists(entry);
    all.into_iter()
        .flatten()
        .filter(|entry| may_be_plain(entry) || !is_as_stored(entry))
        .cloned()
        .collect()
}

pub fn derive(sources: &Sources) -> Result<Derived, NotAPlan> {
    let Sources { plan, expectation, configuration, catalog, memory, .. } = *sources;
    let scanner = &Scanner { known: Some(memory.secrets()), ..Scanner::new(catalog) };
    let stored = match str::from_utf8(sources.stored) {
        Ok("") => Vec::new(),
        text => state::entries(text.unwrap_or_default()).map_err(unreadable)?,
    };
    let mut whole = plan.entries()?;
    let outputs = plan.output_changes().collect::<Vec<_>>();
    let is_root_unread = configuration.unread.iter().any(|file| !file.contains('/'));
    for entry in
        whole.iter_mut().filter(|it| it.kind == Kind::Value && it.address.starts_with("var."))
    {
        let is_sensitive = configuration.sensitive_variables.contains(&entry.name);
        entry.marks = Marks::whole_value(is_sensitive || is_root_unread);
    }
    let refreshed = state::entries(&plan.refreshed).map_err(unreadable)?;
    let old = by_address(&stored);
    let start = by_address(&refreshed);

    let mut steps = Vec::new();
    for change in expectation.changes().filter(|change| change.does_something()) {
        let mut sides = change.entries()?;
        let states = [
            old.get(&*expectation.stored_key(&change.key).to_string()),
            start.get(&*change.key.to_string()),
        ];
        for side in sides.iter_mut().flatten() {
            states.iter().flatten().for_each(|entry| side.marks.add(&entry.marks));
        }
        steps.push(Step { change, sides });
    }
    for change in outputs.iter().filter(|change| change.does_something()) {
        let was_sensitive =
            expectation.stored().outputs.get(&change.key.address).is_some_and(|it| it.sensitive);
        steps.push(Step { change, sides: change.output_entries(was_sensitive)? });
    }
    let mut telling = unscanned(scanner, [&stored, &whole], [&old, &start], &steps);
    let planned = steps.iter().flat_map(|step| step.sides.iter().flatten());
    telling.extend(planned.filter(|entry| !entry.marks.is_empty()).cloned());
    let masker = Masker::new(catalog, memory, &[&telling])
        .also_hiding(sources.handed_on.to_vec())
        .for_review();

    let (changes, counts) = changes::describe(&masker, &steps, plan.mode() == "destroy")?;
    let fresh = refreshed.iter().filter(|entry| entry.kind == Kind::Data);
    let incoming = steps.iter().filter_map(|step| step.sides[1].as_ref()).chain(fresh);
    let mut risks = risks::of(sources, &steps)?;
    risks.extend(
        statekeep_scan::entering(scanner, &stored, incoming).into_iter().map(risks::of_secret),
    );
    let inputs = inputs::of(sources, &masker, &whole, [&stored, &refreshed], &steps)?;
    let risks = inputs.risks.into_iter().chain(risks).map(|risk| risk.masked(&masker)).collect();
    let replacing = steps.iter().filter(|step| step.change.action == Action::Replace);
    let replacing: HashSet<&String> = replacing.map(|step| &step.change.key.address).collect();
    let is_untracked =
        |address: &&String| !old.contains_key(address.as_str()) || replacing.contains(address);
    let may_exist = sources.history.uncreated.iter().filter(is_untracked);
    let review = ReviewContent {
        empty: changes.is_empty(),
        mode: plan.mode().into(),
        partial: plan.is_partial(),
        differences: differences(&masker, expectation, [&old, &start], &steps)
            .map_err(unreadable)?,
        may_exist: may_exist.map(|address| masker.name(address)).collect(),
        inputs: inputs.shown,
        changes,
        risks,
    };
    let mut changed_outputs = statekeep_formats::plan::reads::changed_outputs(
        &None,
        expectation.stored(),
        expectation.refreshed(),
    );
    changed_outputs
        .extend(outputs.iter().filter(|it| it.does_something()).map(|it| it.key.address.clone()));
    let marked = masker.marked_values().chain(masker.found_secrets()).map(String::from).collect();
    Ok(Derived {
        review,
        counts,
        changed_outputs,
        inputs: inputs.fingerprints,
        inputs_fingerprint: inputs.fingerprint,
        marked,
    })
}

/// What the apply would change in the state with no action to show for it. Refreshes and upgrades
/// do that honestly, and so does a planner who wants an entry gone, so a person must look.
fn differences(
    masker: &Masker,
    expectation: &Expectation,
    [old, start]: [&HashMap<&str, &Entry>; 2],
    steps: &[Step],
) -> Result<Vec<Change>, NotAState> {
    let stored = expectation.stored();
    let refreshed = expectation.refreshed();
    let mut pairs = Vec::new();
    let mut unmatched: HashSet<_> =
        stored.objects.iter().filter(|(_, it)| !it.is_data).map(|(key, _)| key).collect();
    for (key, object) in refreshed.objects.iter().filter(|(_, object)| !object.is_data) {
        let source = expectation.stored_key(key);
        if let Some(before) = stored.objects.get(&source).filter(|_| unmatched.remove(&source)) {
            let providers = Some([&before.provider, &object.provider]).filter(|[a, b]| a != b);
            pairs.push((source.to_string(), Some(key.to_string()), providers));
        }
    }
    pairs.extend(unmatched.into_iter().map(|key| (key.to_string(), None, None)));
    let changing: HashSet<&str> =
        steps.iter().flat_map(|step| step.sides.iter().flatten()).map(|it| &*it.address).collect();
    let outputs: HashSet<String> = stored
        .outputs
        .keys()
        .chain(refreshed.outputs.keys())
        .map(|name| format!("output.{name}"))
        .collect();
    pairs.extend(
        outputs
            .into_iter()
            .filter(|it| !changing.contains(&**it))
            .map(|it| (it.clone(), Some(it), None)),
    );

    let mut found = Vec::new();
    for (source, target, providers) in pairs {
        let before = old.get(&*source).copied();
        let after = target.as_ref().and_then(|it| start.get(&**it).copied());
        let mut change =
            shown(masker.change(RawChange::of(target.as_ref().unwrap_or(&source), before, after)?));
        change.attributes.retain(|it| after.is_some() || it.path == "id");
        change.attributes.extend(providers.map(|[before, after]| AttributeChange {
            path: Masked::fixed("(provider)"),
            before: Some(masker.name(before)),
            after: Some(masker.name(after)),
        }));
        if !change.attributes.is_empty() || before.is_some() != after.is_some() {
            found.push(change);
        }
    }
    found.sort_by_cached_key(|change| {
        let changes_identity =
            change.attributes.iter().any(|it| ["id", "(provider)"].contains(&&*it.path));
        (change.action != "removed", !changes_identity, change.address.clone())
    });
    Ok(found)
}
