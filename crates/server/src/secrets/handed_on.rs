//! The hidden values that a path gets from its upstreams' outputs, which arrive with no mark.
//!
//! A writer can name any path as an upstream, and masking that path's values would confirm guesses
//! at them. So a value is learnt from the path's own copy of an output, of which the upstream gives
//! only the name, or else from outputs that the author was allowed to read.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use statekeep_api::StatePath;
use statekeep_db::{Single, Transaction, columns, from_row, insert, sql};
use statekeep_error::Result;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::remote::RemoteState;
use statekeep_formats::tree::Node;
use statekeep_policy::Operation;
use statekeep_scan::mask::{Masker, worth_following};
use statekeep_seal::OwnerKind;

use super::{Masking, read};
use crate::app::App;
use crate::blobs::BlobOwner;
use crate::states::links::upstream;
use crate::states::{LockedState, State};

/// How far back in its author's events a write's reads are looked for.
const RECENT_EVENTS: i64 = 2000;

fn values_in(value: &Node) -> Vec<String> {
    let mut found = Vec::new();
    value.leaves(&mut Vec::new(), &mut |path, leaf| found.extend(worth_following("", path, leaf)));
    found
}

/// The copies of upstreams' outputs in a state: each one's name and values, by upstream.
#[derive(Default)]
pub struct Copies(BTreeMap<StatePath, Vec<(String, Vec<String>)>>);

impl Copies {
    pub fn of(entries: &[Entry]) -> Self {
        let mut copies = Self::default();
        for reader in entries.iter().filter_map(RemoteState::of) {
            let by_address = reader.address().and_then(upstream).map(|(path, _)| path);
            if let Some(path) = by_address.or_else(|| reader.workspace()?.parse().ok()) {
                let outputs =
                    reader.outputs().iter().map(|(name, it)| (name.to_string(), values_in(it)));
                copies.0.entry(path).or_default().extend(outputs);
            }
        }
        copies
    }

    pub fn upstreams(&self) -> BTreeSet<StatePath> {
        self.0.keys().cloned().collect()
    }

    /// The values of those that their upstream hides. The upstreams must have been scanned.
    pub async fn hidden(self, app: &App) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for (path, outputs) in self.0 {
            let names = hidden_outputs(app, &path).await?;
            let hidden =
                outputs.into_iter().filter(|(name, _)| names.contains(&name_print(app, name)));
            found.extend(hidden.flat_map(|(_, values)| values));
        }
        Ok(found)
    }
}

fn name_print(app: &App, name: &str) -> String {
    app.keys.fingerprints.fingerprint(format!("output.{name}").as_bytes())
}

/// The fingerprints of the names of a path's outputs that have ever been hidden, wholly or in part.
pub(super) async fn hidden_outputs(app: &App, path: &StatePath) -> Result<HashSet<String>> {
    let query = sql("SELECT fingerprint AS value FROM hidden_outputs WHERE path = $1").bind(path);
    Ok(query.all(&mut app.store.read().await?).await?.into_iter().map(|Single(it)| it).collect())
}

/// The same, of one version.
pub(super) fn hidden_outputs_in(app: &App, masker: &Masker, entries: &[Entry]) -> Vec<String> {
    let has_hidden_part = |entry: &Entry| {
        entry
            .attributes()
            .is_ok_and(|it| it.get("value").is_some_and(|it| masker.hides_part_of(it)))
    };
    let outputs = entries.iter().filter(|entry| entry.kind == Kind::Value);
    let hidden = outputs.filter(|entry| !entry.marks.is_empty() || has_hidden_part(entry));
    hidden.map(|entry| name_print(app, &entry.name)).collect()
}

pub(super) async fn add_hidden_outputs(
    tx: &mut Transaction,
    state: &LockedState,
    names: Vec<String>,
) -> Result<()> {
    for name in names {
        let row = columns! { path: &state.path, fingerprint: name };
        insert("hidden_outputs", row).push("ON CONFLICT DO NOTHING").execute(tx).await?;
    }
    Ok(())
}

/// An upstream whose outputs the author of a write or a plan could read.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Readable {
    pub path: StatePath,
    /// The current one, unless the read is on record.
    pub version: Option<i64>,
    pub with_sensitive: bool,
}

struct Write {
    seq: i64,
    actor: String,
    principal: String,
    session: Option<String>,
}

from_row!(Write { seq, actor, principal, session });

struct Read {
    path: StatePath,
    version: Option<i64>,
    action: String,
    session: Option<String>,
}

from_row!(Read { path, version, action, session });

impl Readable {
    /// By the latest reads of the write's author: of the upstreams that it names, and of any path in
    /// the same `statekeep run`, since Terragrunt passes outputs on as variables.
    pub(super) async fn by_author(
        app: &App,
        owner: BlobOwner<'_>,
        named: &BTreeSet<StatePath>,
    ) -> Result<Vec<Self>> {
        let path = &owner.state.path;
        let write = match owner.kind {
            OwnerKind::Version => sql("SELECT seq, actor, principal, session FROM audit_events
                WHERE path = $1 AND version = $2 AND digest IS NOT NULL ORDER BY seq LIMIT 1"),
            _ => sql("SELECT e.seq, e.actor, e.principal, e.session FROM quarantine q JOIN audit_events e
                ON e.time >= q.received_at AND e.path = q.path AND e.principal = q.principal
                WHERE q.path = $1 AND q.id = $2 ORDER BY e.time LIMIT 1"),
        };
        let mut db = app.store.read().await?;
        let write = write.bind(path).bind(owner.number).optional::<Write>(&mut db).await?;
        let Some(write) = write.filter(|it| it.session.is_some() || !named.is_empty()) else {
            return Ok(Vec::new());
        };
        let reads = sql("SELECT path, version, action, session FROM (
                SELECT seq, path, version, action, session, outcome, principal FROM audit_events
                WHERE actor = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3) AS recent
            WHERE principal = $4 AND outcome = 'ok' AND path <> $5 AND version IS NOT NULL
            AND action IN ('state.read', 'outputs.read', 'outputs.sensitive') ORDER BY seq");
        let reads =
            reads.bind(&write.actor).bind(write.seq).bind(RECENT_EVENTS).bind(&write.principal);
        let mut latest = BTreeMap::new();
        for Read { path, version, action, session } in reads.bind(path).all(&mut db).await? {
            if named.contains(&path) || session.is_some() && session == write.session {
                let with_sensitive = action != Operation::ReadOutputs.rule().action;
                latest
                    .insert((path.clone(), with_sensitive), Self { path, version, with_sensitive });
            }
        }
        Ok(latest.into_values().collect())
    }

    /// The hidden values in those outputs. The upstream must have been scanned.
    pub async fn hidden(&self, app: &App) -> Result<Vec<String>> {
        let state = State::find(&mut app.store.read().await?, &self.path).await?;
        let found = state.as_ref().and_then(|it| Some((it, self.version.or(it.current())?)));
        let names = hidden_outputs(app, &self.path).await?;
        let Some((state, number)) = found.filter(|_| !names.is_empty()) else {
            return Ok(Vec::new());
        };
        let masking = Masking::as_scanned(app, &self.path).await?;
        let shared = app.clone();
        let with_sensitive = self.with_sensitive;
        let look = move |_: &str, entries: &[Entry]| {
            let is_wanted = |entry: &&Entry| {
                entry.kind == Kind::Value
                    && (with_sensitive || entry.marks.is_empty())
                    && names.contains(&name_print(&shared, &entry.name))
            };
            let masker = masking.masker(&[]);
            entries.iter().filter(is_wanted).flat_map(|entry| hidden_in(&masker, entry)).collect()
        };
        Ok(read(app, BlobOwner { state, kind: OwnerKind::Version, number }, look)
            .await?
            .unwrap_or_default())
    }
}

fn hidden_in(masker: &Masker, output: &Entry) -> Vec<String> {
    let mut found = Vec::new();
    let Ok(attributes) = output.attributes() else { return found };
    attributes.leaves(&mut Vec::new(), &mut |path, leaf| {
        let keys = path.iter().skip(1).filter_map(|step| step.key());
        found.extend(keys.chain(leaf.text()).flat_map(|text| masker.hidden_parts(text)));
    });
    found.extend(
        attributes
            .get("value")
            .filter(|_| !output.marks.is_empty())
            .into_iter()
            .flat_map(values_in),
    );
    found
}
