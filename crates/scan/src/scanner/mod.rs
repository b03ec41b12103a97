//! A scan: the detector over every value, then a search for copies of what it found.

pub mod names;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use statekeep_formats::entry::Entry;
use statekeep_formats::state::NotAState;
use statekeep_formats::tree::{Node, Step, path_text};

use crate::catalog::Catalog;
use crate::decode::LIMIT_REACHED;
use crate::detect::{Context, Inspection, each_value, values};
use crate::finding::{Finding, Remedy, Rule};
use crate::needles::{Needles, Values, search};

/// The spellings of one `random_id`.
const RANDOM_ID_FORMS: [&str; 5] = ["hex", "b64_std", "b64_url", "dec", "id"];
/// What the hits of one scan may hold in memory, of which each is copied a few times over.
const MOST_HIT_BYTES: usize = 24_000_000;
/// For a hit apart from its texts.
const BYTES_PER_HIT: usize = 100;
const TOO_MANY: &str =
    "it has more secrets and copies than one scan takes, about 100,000, so the scan stopped here";

#[derive(Clone, Copy)]
pub struct Scanner<'s> {
    pub catalog: &'s Catalog,
    /// Secrets from other versions, whose copies count too.
    pub known: Option<&'s dyn Needles>,
    pub use_all_cores: bool,
}

/// One secret in one place.
pub struct Hit {
    /// The index of its entry.
    pub entry: usize,
    pub attribute: String,
    pub rule: Rule,
    pub remedy: Remedy,
    pub secret: String,
    /// The whole value in which it lies.
    pub(crate) carrier: Arc<str>,
}

/// A place that could not be looked at in full.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Unread {
    pub address: String,
    pub cause: String,
}

pub struct Scan<'s> {
    pub hits: Vec<Hit>,
    pub unread: Vec<Unread>,
    /// It stopped at its limit, so there are secrets that it does not have.
    pub(crate) is_cut_short: bool,
    pub(crate) needles: Values<'s>,
}

/// What one pass found in one entry.
struct Found<'b> {
    hits: Vec<Hit>,
    unread: Option<&'static str>,
    /// The bytes that all entries' hits have taken so far.
    spent: &'b AtomicUsize,
}

impl Found<'_> {
    fn is_full(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > MOST_HIT_BYTES
    }
}

impl<'s> Scanner<'s> {
    pub fn new(catalog: &'s Catalog) -> Self {
        Self { catalog, known: None, use_all_cores: false }
    }

    pub fn scan(&self, entries: &[Entry]) -> Scan<'s> {
        let spent = AtomicUsize::new(0);
        let mut found = self.pass(entries, &spent, |index, attributes, found| {
            self.detect(entries, index, attributes, found)
        });
        let needles_of = |found: &[(usize, Found)]| {
            Values::new(
                found.iter().flat_map(|(_, found)| &found.hits).map(|hit| &*hit.secret),
                self.known,
            )
        };
        let mut needles = needles_of(&found);
        // A copy in a `random_id` makes its other forms secrets too, and those have copies of their own.
        for _ in 0..2 {
            if needles.is_empty() {
                break;
            }
            // Each place is found again as a copy of itself.
            spent
                .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |it| {
                    (it <= MOST_HIT_BYTES).then_some(0)
                })
                .ok();
            let copies = self.pass(entries, &spent, |index, attributes, found| {
                self.copies(entries, index, attributes, &needles, found)
            });
            let is_new = |hit: &Hit| {
                values::is_distinctive(&hit.secret)
                    && !needles.find(&hit.secret).contains(&(0..hit.secret.len()))
            };
            let has_new = copies.iter().flat_map(|(_, found)| &found.hits).any(is_new);
            found.extend(copies);
            if !has_new {
                break;
            }
            needles = needles_of(&found);
        }
        let unread: BTreeMap<usize, &str> =
            found.iter().filter_map(|(index, found)| Some((*index, found.unread?))).collect();
        let mut hits: Vec<Hit> = found.into_iter().flat_map(|(_, found)| found.hits).collect();
        // The detector's hits come first, so a place keeps its own rule.
        let mut seen = HashSet::new();
        hits.retain(|hit| seen.insert((hit.entry, hit.attribute.clone(), hit.secret.clone())));
        hits.sort_by(|a, b| (a.entry, &a.attribute, a.rule).cmp(&(b.entry, &b.attribute, b.rule)));
        let describe = |(index, cause): (usize, &str)| Unread {
            address: names::address(&entries[index].address, &needles),
            cause: cause.into(),
        };
        let is_cut_short = spent.load(Ordering::Relaxed) > MOST_HIT_BYTES;
        Scan { unread: unread.into_iter().map(describe).collect(), hits, is_cut_short, needles }
    }

    /// The secrets in a value that has no place, such as one pasted from a leak.
    pub fn secrets_in(text: &str) -> Vec<String> {
        Inspection::of(text, Context::BARE).secrets.into_iter().map(|(_, secret)| secret).collect()
    }

    fn pass<'b>(
        &self,
        entries: &[Entry],
        spent: &'b AtomicUsize,
        look: impl Fn(usize, &Node, &mut Found) + Sync,
    ) -> Vec<(usize, Found<'b>)> {
        let one = |(index, entry): (usize, &Entry)| {
            let mut found = Found { hits: Vec::new(), unread: None, spent };
            if found.is_full() {
                return None;
            }
            match entry.attributes() {
                Ok(attributes) => look(index, &attributes, &mut found),
                Err(NotAState::LongNames) => {
                    found.unread = Some("its keys are far longer than its values")
                }
                Err(_) => {
                    found.unread = Some("its JSON is nested more than 128 deep, or is not Unicode")
                }
            }
            if found.is_full() {
                found.unread = Some(TOO_MANY);
            }
            (!found.hits.is_empty() || found.unread.is_some()).then_some((index, found))
        };
        match self.use_all_cores {
            true => entries.par_iter().enumerate().filter_map(one).collect(),
            false => entries.iter().enumerate().filter_map(one).collect(),
        }
    }

    /// Adds the secrets that were found in one value, as far as there is room.
    fn add(
        &self,
        found: &mut Found,
        (entries, entry): (&[Entry], usize),
        path: &[Step],
        value: &str,
        secrets: impl IntoIterator<Item = (Rule, String)>,
    ) {
        let mut shared = None::<Arc<str>>;
        for (rule, secret) in secrets {
            if found.is_full() {
                return;
            }
            let attribute = path_text(path);
            let size =
                BYTES_PER_HIT + entries[entry].address.len() + attribute.len() + secret.len();
            found.spent.fetch_add(size, Ordering::Relaxed);
            let remedy = self.catalog.remedy(&entries[entry], path);
            let carrier = shared.get_or_insert_with(|| value.into()).clone();
            found.hits.push(Hit { entry, attribute, rule, remedy, secret, carrier });
        }
    }

    fn detect(&self, entries: &[Entry], index: usize, attributes: &Node, found: &mut Found) {
        each_value(self.catalog, &entries[index], attributes, &mut |path, text, context| {
            let inspection = Inspection::of(text, context);
            found.unread = found.unread.or((!inspection.is_complete()).then_some(LIMIT_REACHED));
            self.add(found, (entries, index), path, text, inspection.secrets);
        });
    }

    fn copies(
        &self,
        entries: &[Entry],
        index: usize,
        attributes: &Node,
        needles: &Values,
        found: &mut Found,
    ) {
        attributes.leaves(&mut Vec::new(), &mut |path, leaf| {
            for text in path.last().and_then(|step| step.key()).into_iter().chain(leaf.text()) {
                let mut copies = std::collections::BTreeSet::new();
                if !search(text, needles, &mut |secret| _ = copies.insert(secret.to_owned())) {
                    found.unread = Some(LIMIT_REACHED);
                }
                self.add(
                    found,
                    (entries, index),
                    path,
                    text,
                    copies.into_iter().map(|it| (Rule::Copy, it)),
                );
            }
        });
        let is_a_form = |hit: &Hit| RANDOM_ID_FORMS.contains(&&*hit.attribute);
        if entries[index].resource_type == "random_id" && found.hits.iter().any(is_a_form) {
            for (form, text) in RANDOM_ID_FORMS
                .into_iter()
                .filter_map(|form| Some((form, attributes.text_at(form)?)))
            {
                self.add(
                    found,
                    (entries, index),
                    &[Step::Key(form)],
                    text,
                    [(Rule::Copy, text.into())],
                );
            }
        }
    }
}

impl Scan<'_> {
    /// What may be shown of a hit. `entries` are the ones that were scanned.
    pub fn finding(&self, entries: &[Entry], hit: &Hit) -> Finding {
        let entry = &entries[hit.entry];
        Finding {
            file: None,
            line: None,
            part: entry.part.map(String::from),
            address: names::address(&entry.address, &self.needles),
            attribute: names::attribute(&hit.attribute, &self.needles, |_| false),
            rule: hit.rule,
            confidence: hit.rule.confidence(),
            remedy: hit.remedy,
        }
    }

    /// One hit per place, that with the most telling rule.
    pub fn places(&self) -> impl Iterator<Item = &Hit> {
        self.hits
            .chunk_by(|a, b| (a.entry, &a.attribute) == (b.entry, &b.attribute))
            .map(|place| &place[0])
    }
}
