//! What differs between two states, values and all. These types cannot be serialised: the only
//! way to show one is through `statekeep_scan`, which masks it.

use std::collections::BTreeMap;

use crate::entry::Entry;
use crate::state::NotAState;
use crate::tree::{Node, path_text};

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
        let trees =
            [before.map(Entry::attributes).transpose()?, after.map(Entry::attributes).transpose()?];
        if trees[0] == trees[1] {
            continue;
        }
        let mut attributes: BTreeMap<String, [Option<RawValue>; 2]> = BTreeMap::new();
        for (side, (entry, tree)) in [before, after].iter().zip(&trees).enumerate() {
            let Some((entry, tree)) = entry.zip(tree.as_ref()) else { continue };
            tree.leaves(&mut Vec::new(), &mut |path, leaf| {
                let text = if let Node::Scalar(text) = leaf {
                    text
                } else {
                    leaf.text().unwrap_or_default()
                };
                let name = path.iter().rev().find_map(|step| step.key()).unwrap_or_default().into();
                let value = RawValue {
                    text: text.into(),
                    is_string: leaf.text().is_some(),
                    marked: entry.marks.cover(path),
                    name,
                };
                attributes.entry(path_text(path)).or_default()[side] = Some(value);
            });
        }
        attributes.retain(|_, [before, after]| {
            before.as_ref().map(|v| &v.text) != after.as_ref().map(|v| &v.text)
        });
        if !attributes.is_empty() || before.is_none() || after.is_none() {
            changes.push(RawChange { address, before, after, attributes });
        }
    }
    Ok(changes)
}
