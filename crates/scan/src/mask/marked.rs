//! Values that are hidden because something marks them. `terraform_data`, `nonsensitive()` and
//! `terraform_remote_state` drop a mark, so every copy is hidden too.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::AhoCorasick;
use statekeep_formats::entry::Entry;
use statekeep_formats::tree::{Node, Step};

use super::{MASK, Memory};
use crate::detect::values::looks_random;
use crate::is_distinctive;
use crate::needles::{Needles, reveals};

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

/// The text of a sensitive leaf, if its copies are to be hidden too. A sensitive object is mostly
/// settings, and hiding each `5432` or `us-east-1` would leave a review with nothing to read.
pub fn worth_following<'n>(path: &[Step], leaf: &'n Node) -> Option<&'n str> {
    let text = match leaf {
        Node::Scalar(digits) => {
            Some(&**digits).filter(|it| it.len() > 2 && it.parse::<f64>().is_ok())
        }
        other => other.text().filter(|it| !it.is_empty()),
    }?;
    let name = path.iter().rev().find_map(|step| step.key()).unwrap_or_default();
    let is_setting = SETTINGS.iter().any(|it| name.eq_ignore_ascii_case(it));
    (!is_setting || looks_random(text, SHORTEST_PART)).then_some(text)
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
        let (mut values, mut keys) = (Vec::new(), HashSet::new());
        for entry in entries.filter(|entry| !entry.marks.is_empty()) {
            let Ok(attributes) = entry.attributes() else { continue };
            attributes.leaves(&mut Vec::new(), &mut |path, leaf| {
                let Some(top) = entry.marks.start_in(path) else { return };
                keys.extend(path[top..].iter().filter_map(|step| step.key()).map(String::from));
                values.extend(worth_following(path, leaf).map(String::from));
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
            || words(|c| !c.is_alphanumeric()).any(is_one)
            || words(|c| c.is_whitespace() || "=:,;/@&\"'".contains(c)).any(is_one)
            || self.finder.as_ref().is_some_and(|it| it.is_match(text) || reveals(text, it))
            || reveals(text, memory.marked())
    }

    pub fn has_key_in(&self, key: &str) -> bool {
        self.keys.as_ref().is_some_and(|keys| keys.is_match(key))
    }
}
