//! Looking for secrets that are already known, under any encoding.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use statekeep_formats::json;

use crate::decode::{Budget, each_layer};
use crate::detect::values;

/// A set of secrets. The server's holds only their fingerprints.
pub trait Needles: Sync {
    /// Where they stand in `text`, in order.
    fn find(&self, text: &str) -> Vec<Range<usize>>;
}

/// Secrets in clear, together with any that are known otherwise.
pub(crate) struct Values<'k> {
    values: Option<AhoCorasick>,
    known: Option<&'k dyn Needles>,
}

impl<'k> Values<'k> {
    pub fn new<'v>(values: impl Iterator<Item = &'v str>, known: Option<&'k dyn Needles>) -> Self {
        let values: std::collections::BTreeSet<&str> =
            values.filter(|value| values::is_distinctive(value)).collect();
        // Building fails only beyond 2 GB of patterns, more than a state can hold.
        let build =
            || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&values).ok();
        Self { values: if values.is_empty() { None } else { build() }, known }
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_none() && self.known.is_none()
    }
}

impl Needles for Values<'_> {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found: Vec<_> = self
            .values
            .iter()
            .flat_map(|values| values.find_iter(text))
            .map(|hit| hit.range())
            .collect();
        if let Some(known) = self.known {
            found.extend(known.find(text));
            found.sort_by_key(|range| range.start);
        }
        found
    }
}

/// Calls `found` with each secret in `text`. Returns whether all of it could be decoded.
pub(crate) fn search(text: &str, needles: &dyn Needles, found: &mut dyn FnMut(&str)) -> bool {
    if text.len() < values::MIN_DISTINCTIVE {
        return true;
    }
    let mut budget = Budget::of(text);
    each_layer(text, 0, &mut budget, &mut |layer| {
        needles.find(layer).into_iter().for_each(|range| found(&layer[range]))
    });
    !budget.exceeded
}

/// Whether `text` holds one, or could not be shown not to.
pub(crate) fn reveals(text: &str, needles: &dyn Needles) -> bool {
    let mut any = false;
    !search(text, needles, &mut |_| any = true) || any
}

/// Searches every string of a JSON document, keys too, with no regard to what it means. Returns
/// whether all could be decoded.
pub fn search_json(document: &str, needles: &dyn Needles, found: &mut dyn FnMut(&str)) -> bool {
    let unread = json::strings(document)
        .filter(|range| !search(&json::unquote(&document[range.clone()]), needles, found));
    unread.count() == 0
}
