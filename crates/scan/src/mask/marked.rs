//! Values that are hidden because something marks them. `terraform_data`, `nonsensitive()` and
//! `terraform_remote_state` drop a mark, so every copy is hidden too.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use statekeep_formats::entry::Entry;
use statekeep_formats::tree::{Node, Step};

use super::Memory;
use crate::detect::names::{Hint, hint};
use crate::detect::values::{is_distinctive, looks_random};
use crate::needles::{Needles, reveals};
use crate::placeholder::MASK;

/// A value this long is hidden wherever it stands in another.
const SHORTEST_PART: usize = 6;
/// A value this long, such as a PIN, is hidden where it is a word of another. A shorter one is
/// hidden only where it is the whole value.
const SHORTEST_WORD: usize = 4;
/// Of a longer value only the middle is looked for, which keeps the search small.
const LONGEST_PATTERN: usize = 64;
const MOST_VALUES: usize = 200_000;

#[rustfmt::skip]
const SETTINGS: [&str; 24] = [
    "account_id", "database", "db_name", "dbname", "engine", "env", "environment", "host", "hostname",
    "kind", "location", "name", "namespace", "port", "project", "protocol", "region", "scheme", "stage",
    "type", "user", "username", "version", "zone",
];

#[derive(Default)]
pub struct Marked {
    pub values: HashSet<String>,
    finder: Option<AhoCorasick>,
    /// The keys of maps that are marked as a whole.
    keys: Option<AhoCorasick>,
    /// The digests of the short hidden values, worked out when the first digest is to be shown.
    pub digests: OnceLock<HashSet<String>>,
}

impl Needles for AhoCorasick {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        self.find_iter(text).map(|hit| hit.range()).collect()
    }
}

fn finder<'v>(values: impl Iterator<Item = &'v String>) -> Option<AhoCorasick> {
    let middle = |value: &'v String| {
        let start = value.floor_char_boundary(value.len().saturating_sub(LONGEST_PATTERN) / 2);
        &value[start..value.ceil_char_boundary(start + LONGEST_PATTERN)]
    };
    let patterns: HashSet<&str> =
        values.filter(|it| it.len() >= SHORTEST_PART).map(middle).collect();
    (!patterns.is_empty()).then(|| AhoCorasick::new(patterns).ok()).flatten()
}

/// The texts of a sensitive leaf whose copies are to be hidden too. `inside` is its way down from
/// what is marked, which has that `name`. A sensitive object is mostly settings, and hiding each
/// `5432` or `production` would leave a review with nothing to read.
pub fn worth_following(name: &str, inside: &[Step], leaf: &Node) -> Vec<String> {
    let mut found = Vec::from_iter(telling(name, inside, leaf));
    // Code takes a document apart with `jsondecode`.
    let document = leaf.text().filter(|text| text.starts_with('{'));
    if let Some(document) = document.and_then(|text| serde_json::from_str::<Node>(text).ok()) {
        document.leaves(&mut Vec::new(), &mut |path, leaf| found.extend(telling(name, path, leaf)));
    }
    found
}

fn telling(name: &str, inside: &[Step], leaf: &Node) -> Option<String> {
    let text = match leaf {
        Node::Scalar(digits) if digits.len() > 2 && digits.parse::<f64>().is_ok() => digits,
        other => other.text().filter(|text| !text.is_empty())?,
    };
    let is_word =
        text.len() < 20 && text.bytes().all(|it| it.is_ascii_alphabetic() || b"-_".contains(&it));
    // A value of dynamic type stands beside its type.
    let is_type = is_word && inside.first() == Some(&Step::Key("type"));
    let inside = inside.strip_prefix(&[Step::Key("value")]).unwrap_or(inside);
    let name = inside.iter().rev().find_map(|step| step.key()).unwrap_or(name);
    let is_setting = is_type
        || SETTINGS.iter().any(|it| name.eq_ignore_ascii_case(it))
        || !inside.is_empty() && is_word && hint(name) <= Hint::None;
    (!is_setting || looks_random(text, SHORTEST_PART)).then(|| text.to_owned())
}

/// A flag says too little to be worth hiding everywhere.
pub fn is_lasting(value: &str) -> bool {
    value.len() >= SHORTEST_WORD && !matches!(value, "true" | "false" | "null")
}

impl Marked {
    /// A scan does not follow these to their copies.
    pub fn learn_plain_secrets<'v>(&mut self, secrets: impl Iterator<Item = &'v str>) {
        self.learn(secrets.filter(|secret| !is_distinctive(secret)).map(String::from).collect());
    }

    pub fn learn_marks<'e, 'a: 'e>(&mut self, entries: impl Iterator<Item = &'e Entry<'a>>) {
        let mut values = Vec::new();
        let mut keys = HashSet::new();
        for entry in entries.filter(|entry| !entry.marks.is_empty()) {
            let Ok(attributes) = entry.attributes() else { continue };
            attributes.leaves(&mut Vec::new(), &mut |path, leaf| {
                let Some(top) = entry.marks.start_in(path) else { return };
                keys.extend(path[top..].iter().filter_map(|step| step.key()).map(String::from));
                let name = path[..top].iter().rev().find_map(|step| step.key()).unwrap_or_default();
                values.extend(worth_following(name, &path[top..], leaf));
            });
        }
        self.keys = finder(keys.iter());
        self.learn(values);
    }

    pub fn learn(&mut self, values: Vec<String>) {
        let known = self.values.len();
        self.values.extend(values);
        if self.values.len() > known && !self.is_overfull() {
            self.finder = finder(self.values.iter());
            self.digests.take();
        }
    }

    pub fn is_overfull(&self) -> bool {
        self.values.len() > MOST_VALUES
    }

    pub fn lasting(&self) -> impl Iterator<Item = &str> {
        self.values.iter().map(String::as_str).filter(|value| is_lasting(value)).take(MOST_VALUES)
    }

    pub fn is_in(&self, text: &str, memory: &dyn Memory) -> bool {
        let is_one = |text: &str| self.values.contains(text) || memory.has(text);
        // What is masked already must not count as a copy of a marked "masked".
        let text = &*text.replace(MASK, " ");
        let words = |gaps: fn(char) -> bool| text.split(gaps).filter(|word| is_lasting(word));
        is_one(text)
            // As `urlencode` spells a space.
            || text.contains('+')  && self.is_in(&text.replace('+', " "), memory)
            || words(|c| !c.is_alphanumeric()).any(is_one)
            || words(|c| c.is_whitespace() || "=:,;/@&\"'".contains(c)).any(is_one)
            || self.finder.as_ref().is_some_and(|it| it.is_match(text) || reveals(text, it))
            || reveals(text, memory.marked())
    }

    pub fn has_key_in(&self, key: &str) -> bool {
        self.keys.as_ref().is_some_and(|keys| keys.is_match(key))
    }
}
