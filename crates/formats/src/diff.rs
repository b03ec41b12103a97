//! What differs between two states, values and all. These types cannot be serialised: the only
//! way to show one is through `statekeep_scan`, which masks it.

use std::collections::BTreeMap;

use crate::entry::Entry;
use crate::not_a_state::NotAState;
use crate::tree::{Node, Step, path_text};

pub struct RawChange<'e, 'a> {
    pub address: &'e str,
    pub before: Option<&'e Entry<'a>>,
    pub after: Option<&'e Entry<'a>>,
    /// By path. For an entry that came or went, all its attributes.
    pub attributes: BTreeMap<String, [Option<RawValue>; 2]>,
}

pub struct RawValue {
    pub text: String,
    pub is_string: bool,
    pub marked: bool,
    /// The last key on its path.
    pub name: String,
}

pub fn between<'e, 'a>(
    before: &'e [Entry<'a>],
    after: &'e [Entry<'a>],
) -> Result<Vec<RawChange<'e, 'a>>, NotAState> {
    let mut pairs: BTreeMap<&str, [Option<&Entry>; 2]> = BTreeMap::new();
    for (side, entries) in [before, after].into_iter().enumerate() {
        for entry in entries {
            pairs.entry(&entry.address).or_default()[side] = Some(entry);
        }
    }
    let mut changes = Vec::new();
    for (address, [before, after]) in pairs {
        let change = RawChange::of(address, before, after)?;
        if !change.attributes.is_empty() || before.is_none() || after.is_none() {
            changes.push(change);
        }
    }
    Ok(changes)
}

impl<'e, 'a> RawChange<'e, 'a> {
    pub fn of(
        address: &'e str,
        before: Option<&'e Entry<'a>>,
        after: Option<&'e Entry<'a>>,
    ) -> Result<Self, NotAState> {
        let mut change = Self { address, before, after, attributes: BTreeMap::new() };
        if before.zip(after).is_some_and(|(a, b)| a.is_spelt_as(b)) {
            return Ok(change);
        }
        for (side, entry) in [before, after].into_iter().enumerate() {
            let Some(tree) = entry.map(Entry::attributes).transpose()? else { continue };
            tree.leaves(&mut Vec::new(), &mut |path, leaf| change.add(side, path, leaf));
        }
        change.attributes.retain(|_, [before, after]| {
            before.as_ref().map(|v| &v.text) != after.as_ref().map(|v| &v.text)
        });
        Ok(change)
    }

    fn add(&mut self, side: usize, path: &[Step], leaf: &Node) {
        let text =
            if let Node::Scalar(text) = leaf { text } else { leaf.text().unwrap_or_default() };
        let entries = || [self.before, self.after].into_iter().flatten();
        // The keys inside a marked value are part of it, so it counts as one attribute.
        let mark = entries().filter_map(|entry| entry.marks.start_in(path)).min();
        let (shown, inside) = path.split_at(mark.unwrap_or(path.len()));
        let name = shown.iter().rev().find_map(|step| step.key()).unwrap_or_default();
        let value =
            self.attributes.entry(path_text(shown)).or_default()[side].get_or_insert_with(|| {
                RawValue {
                    text: String::new(),
                    is_string: leaf.text().is_some(),
                    marked: mark.is_some(),
                    name: name.into(),
                }
            });
        value.text.extend([&path_text(inside), text]);
    }
}
