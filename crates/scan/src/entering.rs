//! The secrets that a plan is about to put into a state.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};

use statekeep_formats::entry::Entry;
use statekeep_formats::plan::UNKNOWN;
use statekeep_formats::tree::{Node, path_text};

use crate::scanner::{Scanner, names};

/// The address and attribute of each secret in `incoming` that `stored` does not have, and of each
/// that a provider will make during the apply.
pub fn entering<'e, 'a: 'e>(
    scanner: &Scanner,
    stored: &[Entry],
    incoming: impl Iterator<Item = &'e Entry<'a>>,
) -> BTreeSet<(String, String)> {
    let incoming: Vec<Entry> = incoming.cloned().collect();
    let old = LazyCell::new(|| {
        scanner.scan(stored).hits.into_iter().map(|hit| hit.secret).collect::<HashSet<_>>()
    });
    let scan = scanner.scan(&incoming);
    let new = scan.hits.iter().filter(|hit| !old.contains(&hit.secret));
    let mut places: Vec<(&Entry, String)> =
        new.map(|hit| (&incoming[hit.entry], hit.attribute.clone())).collect();
    for entry in &incoming {
        let listed = scanner.catalog.attributes(entry);
        let Some(attributes) = entry.attributes().ok().filter(|_| !listed.is_empty()) else {
            continue;
        };
        attributes.leaves(&mut Vec::new(), &mut |path, leaf| {
            if matches!(leaf, Node::Scalar(text) if text == UNKNOWN)
                && listed.iter().any(|it| it.is_at(path))
            {
                places.push((entry, path_text(path)));
            }
        });
    }
    // The keys below an attribute may be part of the secret.
    let top = |attribute: &str| attribute.split(['.', '[']).next().unwrap_or_default().to_owned();
    places
        .into_iter()
        .map(|(entry, attribute)| (names::address(&entry.address, &scan.needles), top(&attribute)))
        .collect()
}
