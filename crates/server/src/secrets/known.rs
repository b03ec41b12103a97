//! Searching text for secrets of which only the fingerprints are left.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};
use statekeep_api::{StatePath, Time};
use statekeep_db::{Sql, columns, from_row, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_scan::redact::Doomed;
use statekeep_scan::{Needles, is_distinctive};

use crate::app::App;

const ID_LENGTH: usize = 12;

/// A shorter secret may be guessed.
const SHORTEST_STRONG: usize = 16;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Needle {
    tag: u16,
    length: usize,
}

impl Needle {
    /// `None` for a value that is too short to have a tag.
    pub fn of(app: &App, value: &str) -> Option<Self> {
        let tag = app.keys.fingerprints.tag(*value.as_bytes().first_chunk()?);
        Some(Self { tag, length: value.len() })
    }

    pub fn seal(app: &App, needle: Option<Self>, fingerprint: &str) -> Result<Vec<u8>> {
        Ok(app.keys.fingerprints.seal(&serde_json::to_vec(&needle)?, &context(fingerprint))?)
    }
}

struct Row {
    fingerprint: String,
    needle: Vec<u8>,
}

from_row!(Row { fingerprint, needle });

pub struct KnownSecrets {
    app: App,
    path: StatePath,
    /// Each with whether its value may be guessed.
    fingerprints: HashMap<String, bool>,
    has_tag: Vec<bool>,
    lengths: HashMap<u16, BTreeSet<usize>>,
}

fn context(fingerprint: &str) -> String {
    format!("needle/{fingerprint}")
}

/// The statement that makes a secret known on a path.
pub(super) fn remember(
    app: &App,
    path: &StatePath,
    fingerprint: &str,
    secret: &str,
) -> Result<Sql> {
    // A plain word is recognised where the detector finds it, but not looked for elsewhere.
    let needle = Needle::of(app, secret).filter(|_| is_distinctive(secret));
    let sealed = Needle::seal(app, needle, fingerprint)?;
    Ok(insert("secrets", columns! { path: path, fingerprint: fingerprint, needle: sealed })
        .push("ON CONFLICT DO NOTHING"))
}

impl KnownSecrets {
    pub async fn on(app: &App, path: &StatePath) -> Result<Self> {
        Self::load(app, path, None, |_| true).await
    }

    pub async fn among(app: &App, path: &StatePath, wanted: &BTreeSet<String>) -> Result<Self> {
        Self::load(app, path, None, |fingerprint| wanted.contains(fingerprint)).await
    }

    pub async fn being_purged(app: &App, path: &StatePath, since: Time) -> Result<Self> {
        Self::load(app, path, Some(since), |_| true).await
    }

    async fn load(
        app: &App,
        path: &StatePath,
        purged_since: Option<Time>,
        keep: impl Fn(&String) -> bool,
    ) -> Result<Self> {
        let query = sql("SELECT * FROM secrets WHERE path = $1")
            .bind(path)
            .with("AND purged_at >= ?", purged_since);
        let mut known = Self::empty(app, path);
        known.add(query, keep).await.map(|()| known)
    }

    pub(super) fn empty(app: &App, path: &StatePath) -> Self {
        let (fingerprints, lengths) = Default::default();
        Self {
            app: app.clone(),
            path: path.clone(),
            fingerprints,
            has_tag: vec![false; 1 << 16],
            lengths,
        }
    }

    /// Adds the path's rows that `query` gives, each a fingerprint with its needle.
    pub(super) async fn add(&mut self, query: Sql, keep: impl Fn(&String) -> bool) -> Result<()> {
        let rows: Vec<Row> = query.all(&mut self.app.store.read().await?).await?;
        for Row { fingerprint, needle } in rows.into_iter().filter(|row| keep(&row.fingerprint)) {
            let needle = self.app.keys.fingerprints.unseal(&needle, &context(&fingerprint));
            let needle = needle.map_err(|cause| {
                Error::damaged(format!("the record of a secret of {}", self.path), cause)
            })?;
            let needle: Option<Needle> = serde_json::from_slice(&needle)?;
            if let Some(Needle { tag, length }) = needle {
                self.has_tag[usize::from(tag)] = true;
                self.lengths.entry(tag).or_default().insert(length);
            }
            self.fingerprints
                .insert(fingerprint, needle.is_none_or(|it| it.length < SHORTEST_STRONG));
        }
        Ok(())
    }

    pub(super) fn count(&self) -> usize {
        self.fingerprints.len()
    }

    pub fn contains(&self, fingerprint: &str) -> bool {
        self.fingerprints.contains_key(fingerprint)
    }

    pub(super) fn is_among(&self, others: &Self) -> bool {
        self.fingerprints.keys().all(|fingerprint| others.contains(fingerprint))
    }

    pub fn is_guessable(&self, fingerprint: &str) -> bool {
        self.fingerprints.get(fingerprint) != Some(&false)
    }

    /// One that may be guessed has another id on each path. Otherwise whoever can write a path of
    /// their own could put their guesses there, and compare the ids.
    pub fn id(&self, fingerprint: &str) -> String {
        let on_path = || {
            self.app
                .keys
                .fingerprints
                .fingerprint(format!("{fingerprint}/{}", self.path).as_bytes())
        };
        let whole = if self.is_guessable(fingerprint) { on_path() } else { fingerprint.into() };
        whole.chars().take(ID_LENGTH).collect()
    }

    /// The fingerprint of `secret`, if it is one of these.
    pub fn recognise(&self, secret: &str) -> Option<String> {
        Some(self.app.keys.fingerprints.fingerprint(secret.as_bytes()))
            .filter(|fingerprint| self.contains(fingerprint))
    }
}

impl Needles for KnownSecrets {
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for (at, start) in text.as_bytes().array_windows().enumerate() {
            let tag = self.app.keys.fingerprints.tag(*start);
            if self.has_tag[usize::from(tag)] {
                let ranges = self
                    .lengths
                    .get(&tag)
                    .into_iter()
                    .flatten()
                    .rev()
                    .map(|length| at..at + length);
                found.extend(ranges.filter(|range| {
                    text.get(range.clone()).and_then(|it| self.recognise(it)).is_some()
                }));
            }
        }
        found
    }
}

impl Doomed for KnownSecrets {
    fn label(&self, secret: &str) -> Option<String> {
        self.recognise(secret).map(|fingerprint| self.id(&fingerprint))
    }
}

/// A purge then cuts this secret out of the path's history.
pub async fn mark_for_purge(
    tx: &mut statekeep_db::Transaction,
    path: &StatePath,
    fingerprint: &str,
    time: Option<Time>,
) -> Result<()> {
    let update = sql("UPDATE secrets SET purged_at = $1 WHERE path = $2 AND fingerprint = $3");
    update.bind(time).bind(path).bind(fingerprint).execute(tx).await.map(drop)
}
