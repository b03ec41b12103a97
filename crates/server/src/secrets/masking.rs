//! The server's one source of a [`Masker`]: it knows every secret and marked value that a path has
//! held, and what its upstreams' outputs have handed on.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use statekeep_api::StatePath;
use statekeep_db::{Transaction, columns, insert_all, sql};
use statekeep_error::Result;
use statekeep_formats::entry::Entry;
use statekeep_scan::mask::{Masker, Memory};
use statekeep_scan::{Needles, Scan};

use super::known::{KnownSecrets, Needle};
use super::scan_pending;
use crate::app::App;
use crate::states::{LockedState, links};

pub struct Masking {
    app: App,
    pub(super) secrets: KnownSecrets,
    marked: KnownSecrets,
}

/// A value that is to stay hidden on a path, without the value.
#[derive(Clone, Serialize, Deserialize)]
pub struct MarkedValue {
    fingerprint: String,
    needle: Option<Needle>,
}

impl Memory for Masking {
    fn secrets(&self) -> &dyn Needles {
        &self.secrets
    }

    fn marked(&self) -> &dyn Needles {
        &self.marked
    }

    fn has(&self, text: &str) -> bool {
        self.secrets.count() + self.marked.count() > 0 && {
            self.remembers(&self.app.keys.fingerprints.fingerprint(text.as_bytes()))
        }
    }
}

impl Masking {
    /// Scans what is pending first, upstream and there.
    pub async fn of(app: &App, path: &StatePath) -> Result<Self> {
        let upstreams = links::upstreams_of(&mut app.store.read().await?, path).await?;
        for path in upstreams.iter().chain([path]) {
            scan_pending(app, path).await?;
        }
        Self::as_scanned(app, path).await
    }

    /// For what can hold no value but those of versions that are scanned, or of an applied plan.
    pub async fn as_scanned(app: &App, path: &StatePath) -> Result<Self> {
        let mut marked = KnownSecrets::empty(app, path);
        marked.add(sql("SELECT * FROM marked_values WHERE path = $1").bind(path), |_| true).await?;
        Ok(Self { app: app.clone(), secrets: KnownSecrets::on(app, path).await?, marked })
    }

    /// It scans `states`, so call it off the async threads unless there are none.
    pub fn masker<'s>(&'s self, states: &[&[Entry]]) -> Masker<'s> {
        Masker::new(&self.app.catalog, self, states)
    }

    pub(super) fn masker_after<'s>(&'s self, entries: &[Entry], scan: &Scan) -> Masker<'s> {
        Masker::after_scans(&self.app.catalog, self, &[(entries, scan)])
    }

    fn remembers(&self, fingerprint: &str) -> bool {
        self.secrets.contains(fingerprint) || self.marked.contains(fingerprint)
    }

    /// Those of the values that the path does not remember yet.
    pub fn unremembered<'v>(&self, values: impl Iterator<Item = &'v str>) -> Vec<MarkedValue> {
        let describe = |value: &str| MarkedValue {
            fingerprint: self.app.keys.fingerprints.fingerprint(value.as_bytes()),
            needle: Needle::of(&self.app, value),
        };
        let distinct = values.collect::<BTreeSet<_>>().into_iter();
        distinct.map(describe).filter(|it| !self.remembers(&it.fingerprint)).collect()
    }
}

pub async fn remember(
    app: &App,
    tx: &mut Transaction,
    state: &LockedState,
    values: Vec<MarkedValue>,
) -> Result<()> {
    let mut rows = Vec::new();
    for MarkedValue { fingerprint, needle } in values {
        let needle = Needle::seal(app, needle, &fingerprint)?;
        rows.push(columns! { path: &state.path, fingerprint: fingerprint, needle: needle });
    }
    // A few sizes only, so that each statement is prepared once.
    while !rows.is_empty() {
        let some = rows.split_off(rows.len() - (1 << rows.len().min(128).ilog2()));
        insert_all("marked_values", some).push("ON CONFLICT DO NOTHING").execute(tx).await?;
    }
    Ok(())
}
