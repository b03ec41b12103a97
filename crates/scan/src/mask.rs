//! Showing what is in a state without showing a secret.

use std::collections::HashSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use serde::Serialize;
use statekeep_formats::diff::{self, RawChange, RawValue};
use statekeep_formats::entry::Entry;
use statekeep_formats::plan::UNKNOWN;
use statekeep_formats::state::NotAState;
use statekeep_formats::tree::{Node, Step};

use crate::detect::names::{Hint, hint};
use crate::needles::{Needles, Values, reveals};
use crate::{Catalog, Scan, Scanner};

const MASK: &str = "(masked)";
/// Longer values are documents and scripts, in which the detector may have missed something.
const LONGEST_SHOWN: usize = 160;
/// A policy is what an approver most needs to read, and has no place for a secret.
const LONGEST_POLICY: usize = 8000;
/// A shorter marked value is hidden only where it is the whole value.
const SHORTEST_MARKED_PART: usize = 6;

/// An address or attribute path, whose keys can be secrets too.
pub(crate) fn name(text: &str, needles: &dyn Needles) -> String {
    if !reveals(text, needles) {
        return text.into();
    }
    let plain = crate::redact::replace_ranges(text, needles.find(text), |_| MASK.into());
    if reveals(&plain, needles) {
        format!(
            "{}{MASK}",
            text.split_inclusive(['[', '.'])
                .next()
                .filter(|start| !reveals(start, needles))
                .unwrap_or_default()
        )
    } else {
        plain
    }
}

/// Knows the secrets of one or more states.
pub struct Masker<'s> {
    needles: Values<'s>,
    /// Too plain to look for inside other text, but hidden where they are the whole value.
    secrets: HashSet<String>,
    catalog: &'s Catalog,
    /// Values that are marked somewhere, for a review.
    marked: Option<AhoCorasick>,
    /// The keys of maps that are marked as a whole.
    marked_keys: Option<AhoCorasick>,
}

impl Needles for AhoCorasick {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        self.find_iter(text).map(|hit| hit.range()).collect()
    }
}

impl<'s> Masker<'s> {
    pub fn new(scanner: &Scanner<'s>, states: &[&[Entry]]) -> Self {
        let scans: Vec<Scan> = states.iter().map(|entries| scanner.scan(entries)).collect();
        let hits = || scans.iter().flat_map(|scan| &scan.hits);
        let secrets = hits().flat_map(|hit| [hit.secret.clone(), hit.carrier.clone()]).collect();
        Self {
            needles: Values::new(hits().map(|hit| &*hit.secret), scanner.known),
            secrets,
            catalog: scanner.catalog,
            marked: None,
            marked_keys: None,
        }
    }

    /// Also hides every copy of a marked value, since `terraform_data` and others drop the mark.
    pub fn for_review<'e, 'a: 'e>(mut self, entries: impl Iterator<Item = &'e Entry<'a>>) -> Self {
        let (mut marked, mut keys) = (HashSet::new(), HashSet::new());
        for entry in entries.filter(|entry| !entry.marks.0.is_empty()) {
            let Ok(attributes) = entry.attributes() else { continue };
            attributes.leaves(&mut Vec::new(), &mut |path, _| {
                let is_secret = |(depth, step): (usize, &Step)| match step {
                    Step::Key(key) if entry.marks.cover(&path[..depth]) => Some(key.to_string()),
                    _ => None,
                };
                keys.extend(path.iter().enumerate().filter_map(is_secret));
            });
            attributes.leaves(&mut Vec::new(), &mut |path, leaf| match leaf {
                Node::Text(text) if !text.is_empty() && entry.marks.cover(path) => {
                    _ = marked.insert(text.to_string())
                }
                Node::Scalar(digits)
                    if digits.len() > 2
                        && digits.parse::<f64>().is_ok()
                        && entry.marks.cover(path) =>
                {
                    _ = marked.insert(digits.clone())
                }
                _ => {}
            });
        }
        let finder = |all: &HashSet<String>| {
            AhoCorasick::new(all.iter().filter(|text| text.len() >= SHORTEST_MARKED_PART)).ok()
        };
        (self.marked, self.marked_keys) = (finder(&marked), finder(&keys));
        self.secrets.extend(marked);
        self
    }

    pub fn is_secret(&self, value: &str) -> bool {
        self.secrets.contains(value) || reveals(value, &self.needles)
    }

    pub fn name(&self, text: &str) -> String {
        name(text, &self.needles)
    }

    /// An attribute's own name is the provider's. The keys below it may be copies of marked ones.
    fn path(&self, path: &str) -> String {
        let (top, keys) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
        let copies = [&self.marked, &self.marked_keys].into_iter().flatten();
        let keys = copies.fold(keys.to_owned(), |keys, marked| {
            crate::redact::replace_ranges(&keys, Needles::find(marked, &keys), |_| MASK.into())
        });
        self.name(&format!("{top}{keys}"))
    }

    fn hides(&self, value: &RawValue) -> bool {
        let suspect =
            hint(&value.name) > Hint::None && !matches!(&*value.text, "" | "true" | "false");
        let is_copy = || {
            self.marked
                .as_ref()
                .is_some_and(|marked| marked.is_match(&value.text) || reveals(&value.text, marked))
        };
        value.marked
            || suspect
            || value.name == "private"
            || self.is_secret(&value.text)
            || is_copy()
    }

    fn show(&self, RawValue { text, is_string, name, .. }: RawValue, hidden: bool) -> String {
        let is_policy =
            self.marked.is_some() && name.ends_with("policy") && text.len() <= LONGEST_POLICY;
        let policy =
            is_policy.then(|| serde_json::from_str::<serde_json::Map<_, _>>(&text).ok()).flatten();
        match policy {
            _ if !is_string && text == UNKNOWN => text,
            _ if hidden => MASK.into(),
            Some(policy) => serde_json::Value::from(policy).to_string(),
            None if text.len() > LONGEST_SHOWN || text.contains('\n') => {
                format!("({} bytes)", text.len())
            }
            None if is_string => serde_json::Value::from(text).to_string(),
            None => text,
        }
    }

    /// A value is hidden on both sides if either calls for it.
    pub fn change(&self, raw: RawChange) -> Change {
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
}

#[derive(Debug, Serialize)]
pub struct Change {
    pub address: String,
    /// `added`, `removed` or `changed`.
    pub action: &'static str,
    pub attributes: Vec<AttributeChange>,
}

#[derive(Debug, Serialize)]
pub struct AttributeChange {
    pub path: String,
    /// As JSON, or a note in brackets; null where the attribute is not set.
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What differs between two states.
pub fn diff(
    scanner: &Scanner,
    before: &[Entry],
    after: &[Entry],
) -> Result<Vec<Change>, NotAState> {
    let masker = Masker::new(scanner, &[before, after]);
    Ok(diff::between(before, after)?.into_iter().map(|raw| masker.change(raw)).collect())
}
