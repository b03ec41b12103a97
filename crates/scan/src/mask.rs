//! Showing what is in a state without showing a secret.

use std::collections::HashSet;

use serde::Serialize;
use statekeep_formats::diff::{self, RawValue};
use statekeep_formats::entry::Entry;
use statekeep_formats::state::NotAState;

use crate::detect::names::{Hint, hint};
use crate::needles::{Needles, Values, reveals};
use crate::{Scan, Scanner};

const MASK: &str = "(masked)";
/// Longer values are documents and scripts, in which the detector may have missed something.
const LONGEST_SHOWN: usize = 160;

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
}

impl<'s> Masker<'s> {
    pub fn new(scanner: &Scanner<'s>, states: &[&[Entry]]) -> Self {
        let scans: Vec<Scan> = states.iter().map(|entries| scanner.scan(entries)).collect();
        let hits = || scans.iter().flat_map(|scan| &scan.hits);
        let secrets = hits().flat_map(|hit| [hit.secret.clone(), hit.carrier.clone()]).collect();
        Self { needles: Values::new(hits().map(|hit| &*hit.secret), scanner.known), secrets }
    }

    pub fn is_secret(&self, value: &str) -> bool {
        self.secrets.contains(value) || reveals(value, &self.needles)
    }

    pub fn name(&self, text: &str) -> String {
        name(text, &self.needles)
    }

    fn hides(&self, value: &RawValue) -> bool {
        let suspect =
            hint(&value.name) > Hint::None && !matches!(&*value.text, "" | "true" | "false");
        value.marked || suspect || value.name == "private" || self.is_secret(&value.text)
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

/// What differs between two states. A value is hidden on both sides if either calls for it.
pub fn diff(
    scanner: &Scanner,
    before: &[Entry],
    after: &[Entry],
) -> Result<Vec<Change>, NotAState> {
    let masker = Masker::new(scanner, &[before, after]);
    let attribute = |(path, sides): (String, [Option<RawValue>; 2]), listed: bool| {
        let hidden = listed || sides.iter().flatten().any(|value| masker.hides(value));
        let [before, after] = sides.map(|side| {
            side.map(|RawValue { text, is_string, .. }| match text.len() {
                _ if hidden => MASK.into(),
                length if length > LONGEST_SHOWN || text.contains('\n') => {
                    format!("({length} bytes)")
                }
                _ if is_string => serde_json::Value::from(text).to_string(),
                _ => text,
            })
        });
        AttributeChange { path: masker.name(&path), before, after }
    };
    let change = |raw: diff::RawChange| {
        let listed =
            raw.before.or(raw.after).map_or(&[][..], |entry| scanner.catalog.attributes(entry));
        Change {
            address: masker.name(raw.address),
            action: match (raw.before, raw.after) {
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            },
            attributes: raw
                .attributes
                .into_iter()
                .map(|(path, sides)| {
                    let is_listed = listed.iter().any(|listed| listed.shares_its_top_with(&path));
                    attribute((path, sides), is_listed)
                })
                .collect(),
        }
    };
    Ok(diff::between(before, after)?.into_iter().map(change).collect())
}
