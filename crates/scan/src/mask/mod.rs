//! Showing what is in a state without showing a secret. Every address, id and value that leaves
//! the server outside a download is a [`Masked`], and only a [`Masker`] makes one.

mod digests;
mod marked;
#[cfg(test)]
mod tests;
mod text;

use std::collections::HashSet;
use std::sync::Arc;

use aho_corasick::AhoCorasick;
use serde::Serialize;
use statekeep_formats::diff;
use statekeep_formats::diff::{RawChange, RawValue};
use statekeep_formats::entry::Entry;
use statekeep_formats::plan::UNKNOWN;
use statekeep_formats::remote::RemoteState;
use statekeep_formats::state::NotAState;
use statekeep_formats::tree::Node;

use self::marked::Marked;
pub use self::marked::{is_lasting, worth_following};
pub use self::text::Masked;
use crate::catalog::Catalog;
use crate::detect::names::{Hint, hint};
use crate::detect::values::looks_random;
use crate::needles::{Needles, Values, reveals, search};
use crate::placeholder::{MASK, PLACEHOLDER};
use crate::scanner::{Scan, Scanner, names};

/// Longer values are documents and scripts, in which the detector may have missed something.
const LONGEST_SHOWN: usize = 160;
/// A policy is what an approver most needs to read, and has no place for a secret.
const LONGEST_POLICY: usize = 8000;
/// A dash and a secret's id.
const ID_AFTER_PLACEHOLDER: usize = 13;
/// A shorter input may be part of a hidden value by chance.
const SHORTEST_INPUT: usize = 8;

/// What must be hidden apart from what the states at hand show: that of their other versions, and
/// what upstreams have handed on.
pub trait Memory: Sync {
    fn secrets(&self) -> &dyn Needles;
    /// Values that were sensitive, though no scan has called them secrets.
    fn marked(&self) -> &dyn Needles;
    /// Whether this very text is one of either, however short or plain.
    fn has(&self, text: &str) -> bool;
}

struct NoMemory;

impl Needles for NoMemory {
    fn find(&self, _: &str) -> Vec<std::ops::Range<usize>> {
        Vec::new()
    }
}

impl Memory for NoMemory {
    fn secrets(&self) -> &dyn Needles {
        self
    }

    fn marked(&self) -> &dyn Needles {
        self
    }

    fn has(&self, _: &str) -> bool {
        false
    }
}

struct Purged;

impl Needles for Purged {
    fn find(&self, text: &str) -> Vec<std::ops::Range<usize>> {
        text.match_indices(PLACEHOLDER).map(|(at, found)| at..at + found.len()).collect()
    }
}

pub struct Masker<'s> {
    catalog: &'s Catalog,
    memory: &'s dyn Memory,
    needles: Values<'s>,
    /// The whole values in which a secret lies, which may be too plain to look for by itself.
    carriers: HashSet<Arc<str>>,
    marked: Marked,
    /// Too much was found to keep it all, so no value and no key is known to be harmless.
    hides_all: bool,
    shows_policies: bool,
}

impl<'s> Masker<'s> {
    pub fn new(catalog: &'s Catalog, memory: &'s dyn Memory, states: &[&[Entry]]) -> Self {
        let scanner = Scanner { known: Some(memory.secrets()), ..Scanner::new(catalog) };
        let scans: Vec<Scan> = states.iter().map(|entries| scanner.scan(entries)).collect();
        Self::after_scans(catalog, memory, &Vec::from_iter(states.iter().copied().zip(&scans)))
    }

    /// For a command that has a whole file and no server.
    pub fn offline(catalog: &'s Catalog, states: &[&[Entry]]) -> Self {
        Self::new(catalog, &NoMemory, states)
    }

    /// For entries that have been scanned already.
    pub fn after_scans(
        catalog: &'s Catalog,
        memory: &'s dyn Memory,
        scanned: &[(&[Entry], &Scan)],
    ) -> Self {
        let hits = || scanned.iter().flat_map(|(_, scan)| &scan.hits);
        let mut masker = Self {
            catalog,
            memory,
            needles: Values::new(hits().map(|hit| &*hit.secret), Some(memory.secrets())),
            carriers: hits().map(|hit| hit.carrier.clone()).collect(),
            marked: Marked::default(),
            hides_all: scanned.iter().any(|(_, scan)| scan.is_cut_short),
            shows_policies: false,
        };
        masker.marked.learn_marks(scanned.iter().flat_map(|(entries, _)| *entries));
        masker.marked.learn_plain_secrets(hits().map(|hit| &*hit.secret));
        let mut digests = Vec::new();
        for (entries, scan) in scanned {
            let with_hits: HashSet<usize> = scan.hits.iter().map(|hit| hit.entry).collect();
            for (index, entry) in entries.iter().enumerate() {
                let hides = |text: &str| masker.is_secret(text);
                digests.extend(digests::beside_hidden(entry, with_hits.contains(&index), hides));
            }
        }
        masker.also_hiding(digests)
    }

    pub fn also_hiding(mut self, values: Vec<String>) -> Self {
        self.marked.learn(values);
        self.hides_all |= self.marked.is_overfull();
        self
    }

    /// Shows a policy document whole, however long.
    pub fn for_review(self) -> Self {
        Self { shows_policies: true, ..self }
    }

    /// What it hides that is no scan's secret, for a [`Memory`] to keep.
    pub fn marked_values(&self) -> impl Iterator<Item = &str> {
        self.marked.lasting()
    }

    /// The distinctive secrets that it has found in its states.
    pub fn found_secrets(&self) -> impl Iterator<Item = &str> {
        self.carriers
            .iter()
            .flat_map(|text| self.needles.find(text).into_iter().map(|at| &text[at]))
    }

    /// What is hidden in a value, as far as it can be told apart; or else the value, if it is hidden.
    pub fn hidden_parts(&self, value: &str) -> Vec<String> {
        let mut parts = Vec::new();
        for needles in [&self.needles, self.memory.marked()] {
            search(value, needles, &mut |part| parts.push(part.to_owned()));
        }
        parts.extend((parts.is_empty() && self.is_secret(value)).then(|| value.into()));
        parts
    }

    pub fn is_secret(&self, value: &str) -> bool {
        self.hides_all
            || self.carriers.contains(value)
            || reveals(value, &self.needles)
            || self.marked.is_in(value, self.memory)
            // A purge has altered it, so it is no longer known as the hidden value that it was.
            || value.len() > PLACEHOLDER.len() + ID_AFTER_PLACEHOLDER && reveals(value, &Purged)
            || digests::is_among(value, &self.marked, &self.carriers)
    }

    /// `None` if it may be a secret.
    pub fn id(&self, id: &str) -> Option<Masked> {
        (!self.is_secret(id)).then(|| Masked(id.into()))
    }

    /// An address, or a sentence that names some. Its keys are values, and can be secrets.
    pub fn name(&self, text: &str) -> Masked {
        Masked(names::without_keys(&names::address(text, &self.needles), |key| self.is_secret(key)))
    }

    /// An attribute's own name is the provider's. The keys below it are values.
    pub fn path(&self, path: &str) -> Masked {
        let hides = |key: &str| self.is_secret(key) || self.marked.has_key_in(key);
        Masked(names::attribute(path, &self.needles, hides))
    }

    /// An attribute that was masked earlier, when less was known.
    pub fn again(&self, path: &mut Masked, sides: [&mut Option<Masked>; 2]) {
        *path = self.path(path);
        let is_secret = |shown: &Masked| match serde_json::from_str::<String>(shown) {
            Ok(text) => self.is_secret(&text),
            Err(_) => !shown.starts_with('(') && self.is_secret(shown),
        };
        if sides.iter().any(|side| side.as_ref().is_some_and(is_secret)) {
            let values = sides.into_iter().flatten().filter(|shown| shown.0 != UNKNOWN);
            values.for_each(|shown| *shown = Masked::fixed(MASK));
        }
    }

    fn hides(&self, value: &RawValue) -> bool {
        let is_flag = matches!(&*value.text, "" | "true" | "false");
        let is_unknown = !value.is_string && value.text == UNKNOWN;
        value.marked
            || hint(&value.name) > Hint::None && !is_flag
            || value.name == "private"
            || !is_unknown && self.is_secret(&value.text)
    }

    fn show(&self, RawValue { text, is_string, name, .. }: RawValue, hidden: bool) -> Masked {
        let is_policy =
            self.shows_policies && name.ends_with("policy") && text.len() <= LONGEST_POLICY;
        let policy =
            is_policy.then(|| serde_json::from_str::<serde_json::Map<_, _>>(&text).ok()).flatten();
        Masked(match policy {
            _ if !is_string && text == UNKNOWN => text,
            _ if hidden => MASK.into(),
            Some(policy) => serde_json::Value::from(policy).to_string(),
            None if text.len() > LONGEST_SHOWN || text.contains('\n') => {
                format!("({} bytes)", text.len())
            }
            None if is_string => serde_json::Value::from(text).to_string(),
            None => text,
        })
    }

    /// Whether anything in a value is hidden, its keys included.
    pub fn hides_part_of(&self, value: &Node) -> bool {
        let mut hides = false;
        value.leaves(&mut Vec::new(), &mut |path, leaf| {
            let text = if let Node::Scalar(text) = leaf { Some(&**text) } else { leaf.text() };
            let mut texts = path.iter().filter_map(|step| step.key()).chain(text);
            hides = hides || texts.any(|text| self.is_secret(text));
        });
        hides
    }

    /// `terraform_remote_state` drops an output's mark, so one with a hidden part is hidden whole.
    fn fold_remote_outputs(&self, raw: &mut RawChange) {
        let readers = [raw.before, raw.after].into_iter().flatten().filter_map(RemoteState::of);
        for reader in readers {
            // It repeats the keys of each output.
            raw.attributes.retain(|path, _| !path.starts_with("outputs.type"));
            for (name, _) in reader.outputs().iter().filter(|(_, it)| self.hides_part_of(it)) {
                let whole = format!("outputs.value.{name}");
                let inside = |path: &String, _: &mut _| {
                    path.strip_prefix(&whole)
                        .is_some_and(|it| it.is_empty() || it.starts_with(['.', '[']))
                };
                let from = whole.clone()..format!("{whole}\u{7f}");
                let folded = raw.attributes.extract_if(from, inside).map(|(_, sides)| sides);
                let folded = folded.reduce(|[a, b], [c, d]| [a.or(c), b.or(d)]);
                let marked =
                    |side: Option<RawValue>| side.map(|it| RawValue { marked: true, ..it });
                raw.attributes.extend(folded.map(|sides| (whole, sides.map(marked))));
            }
        }
    }

    /// A value is hidden on both sides if either calls for it.
    pub fn change(&self, mut raw: RawChange) -> Change {
        self.fold_remote_outputs(&mut raw);
        let listed =
            raw.before.or(raw.after).map_or(&[][..], |entry| self.catalog.attributes(entry));
        let attribute = |(path, sides): (String, [Option<RawValue>; 2])| {
            let hidden = listed.iter().any(|listed| listed.shares_its_top_with(&path))
                || sides.iter().flatten().any(|value| self.hides(value));
            let [before, after] = sides.map(|side| side.map(|value| self.show(value, hidden)));
            AttributeChange { path: self.path(&path), before, after }
        };
        Change {
            address: self.name(raw.address),
            action: match (raw.before, raw.after) {
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            },
            attributes: raw.attributes.into_iter().map(attribute).collect(),
        }
    }

    /// For variables and data sources. A secret is often passed in with no mark, on its way to an
    /// attribute that has one, so a value is also hidden if it is part of a hidden one or looks random.
    pub fn inputs(&self, mut changes: Vec<RawChange>) -> Vec<Change> {
        let sides = changes.iter().flat_map(|it| it.attributes.values()).flatten().flatten();
        let texts: HashSet<&str> = sides
            .map(|it| &*it.text)
            .filter(|it| (SHORTEST_INPUT..=LONGEST_SHOWN).contains(&it.len()))
            .collect();
        let wholes = self
            .marked
            .values
            .iter()
            .map(String::as_str)
            .chain(self.carriers.iter().map(|it| &**it));
        let mut parts = HashSet::new();
        if let Ok(finder) = AhoCorasick::new(&texts) {
            wholes.for_each(|whole| {
                _ = search(whole, &finder, &mut |part| _ = parts.insert(part.to_owned()))
            });
        }
        let parts = AhoCorasick::new(parts).ok();
        for value in
            changes.iter_mut().flat_map(|it| it.attributes.values_mut()).flatten().flatten()
        {
            value.marked |= parts.as_ref().is_none_or(|it| it.is_match(&value.text))
                || looks_random(&value.text, 2 * SHORTEST_INPUT);
        }
        changes.into_iter().map(|raw| self.change(raw)).collect()
    }

    /// What differs between two of its states.
    pub fn diff(&self, before: &[Entry], after: &[Entry]) -> Result<Vec<Change>, NotAState> {
        Ok(diff::between(before, after)?.into_iter().map(|raw| self.change(raw)).collect())
    }
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub address: Masked,
    /// `added`, `removed` or `changed`.
    pub action: &'static str,
    pub attributes: Vec<AttributeChange>,
}

#[derive(Debug, Serialize)]
pub struct AttributeChange {
    pub path: Masked,
    /// As JSON, or a note in brackets; null where the attribute is not set.
    pub before: Option<Masked>,
    pub after: Option<Masked>,
}
