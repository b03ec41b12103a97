//! The upstreams whose secrets a path may hold, and so must mask.
//!
//! A state or a plan can name any path as its upstream, and what gets masked would then confirm a
//! guess at that path's secrets. So an upstream counts only as far as the author could read it.

use std::collections::{BTreeSet, VecDeque};

use statekeep_api::StatePath;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_seal::Shelf;

use super::{Masking, read};
use crate::app::App;
use crate::error::Result;
use crate::keys::content::Place;
use crate::policy::Operation;
use crate::states::State;
use crate::store::{Single, Transaction, columns, from_row, insert, sql};

/// How far back in its author's events a write's reads are looked for.
const RECENT_EVENTS: i64 = 2000;

/// A path, then its upstreams, then theirs, since an output can hand a secret on.
pub(super) struct Walk {
    pub seen: BTreeSet<StatePath>,
    waiting: VecDeque<StatePath>,
}

impl Walk {
    pub fn from<'p>(paths: impl IntoIterator<Item = &'p StatePath>) -> Self {
        let seen: BTreeSet<StatePath> = paths.into_iter().cloned().collect();
        Self { waiting: seen.iter().cloned().collect(), seen }
    }

    pub fn peek(&self) -> Option<StatePath> {
        self.waiting.front().cloned()
    }

    pub async fn step(&mut self, app: &App) -> Result<()> {
        let Some(path) = self.waiting.pop_front() else { return Ok(()) };
        let query = sql("SELECT upstream AS value FROM secret_sources WHERE path = $1").bind(&path);
        for Single::<StatePath>(upstream) in query.all(&mut app.store.read().await?).await? {
            if self.seen.insert(upstream.clone()) {
                self.waiting.push_back(upstream);
            }
        }
        Ok(())
    }
}

/// What the author of a write or a plan could read of its upstreams.
#[derive(Default)]
pub struct Readable {
    /// The sensitive outputs too, or the whole state.
    pub secrets: BTreeSet<StatePath>,
    /// Only the outputs that are not sensitive.
    pub open_outputs: BTreeSet<StatePath>,
}

struct Read {
    path: StatePath,
    action: String,
    session: Option<String>,
}

from_row!(Read { path, action, session });

impl Readable {
    /// By the reads of the write's author: of the upstreams that it names, and of any path in the
    /// same `statekeep run`, since Terragrunt passes outputs on as variables.
    pub(super) async fn by_author(
        app: &App,
        place: Place<'_>,
        named: &BTreeSet<StatePath>,
    ) -> Result<Self> {
        let path = &place.state.path;
        let write = match place.shelf {
            Shelf::Version => sql("SELECT seq, actor, principal, session FROM audit_events
                WHERE path = $1 AND version = $2 AND digest IS NOT NULL ORDER BY seq LIMIT 1"),
            _ => sql("SELECT e.seq, e.actor, e.principal, e.session FROM quarantine q JOIN audit_events e
                ON e.time >= q.received_at AND e.path = q.path AND e.principal = q.principal
                WHERE q.path = $1 AND q.id = $2 ORDER BY e.time LIMIT 1"),
        };
        let mut db = app.store.read().await?;
        let write = write.bind(path).bind(place.number).optional::<Write>(&mut db).await?;
        let Some(write) = write.filter(|it| it.session.is_some() || !named.is_empty()) else {
            return Ok(Self::default());
        };
        let reads = sql("SELECT DISTINCT path, action, session FROM (
                SELECT path, action, session, outcome, principal FROM audit_events
                WHERE actor = $1 AND seq < $2 ORDER BY seq DESC LIMIT $3) AS recent
            WHERE principal = $4 AND outcome = 'ok' AND path <> $5
                AND action IN ('state.read', 'outputs.read', 'outputs.sensitive', 'state.write', 'import.version')");
        let reads =
            reads.bind(&write.actor).bind(write.seq).bind(RECENT_EVENTS).bind(&write.principal);
        let mut readable = Self::default();
        for read in reads.bind(path).all::<Read>(&mut db).await? {
            if named.contains(&read.path) || read.session.is_some() && read.session == write.session
            {
                let is_open = read.action == Operation::ReadOutputs.rule().action;
                if is_open { &mut readable.open_outputs } else { &mut readable.secrets }
                    .insert(read.path);
            }
        }
        Ok(readable)
    }

    /// The hidden values that have got into those upstreams' open outputs.
    pub async fn in_open_outputs(&self, app: &App) -> Result<Vec<String>> {
        let mut found = Vec::new();
        for path in self.open_outputs.difference(&self.secrets) {
            let state = State::find(&mut app.store.read().await?, path).await?;
            let Some((state, number)) = state.as_ref().and_then(|it| Some((it, it.current()?)))
            else {
                continue;
            };
            let masking = Masking::as_scanned(app, path).await?;
            let look = move |_: &str, entries: &[Entry]| hidden_in_open_outputs(&masking, entries);
            let place = Place { state, shelf: Shelf::Version, number };
            found.extend(read(app, place, look).await?.unwrap_or_default());
        }
        Ok(found)
    }
}

struct Write {
    seq: i64,
    actor: String,
    principal: String,
    session: Option<String>,
}

from_row!(Write { seq, actor, principal, session });

fn hidden_in_open_outputs(masking: &Masking, entries: &[Entry]) -> Vec<String> {
    let is_open = |entry: &&Entry| entry.kind == Kind::Value && entry.marks.0.is_empty();
    // The upstream's latest version may not be scanned yet, so what can hold a secret is scanned here.
    let telling = entries
        .iter()
        .filter(|it| is_open(it) || !it.marks.0.is_empty() || masking.scanner().catalog.lists(it));
    let masker = masking.masker(&[&Vec::from_iter(telling.cloned())]);
    let mut found = Vec::new();
    for output in entries.iter().filter(is_open).flat_map(Entry::attributes) {
        output.leaves(&mut Vec::new(), &mut |path, leaf| {
            let keys = path.iter().skip(1).filter_map(|step| step.key());
            found.extend(keys.chain(leaf.text()).flat_map(|text| masker.hidden_parts(text)));
        });
    }
    found
}

/// The state's row must be locked.
pub async fn add(
    tx: &mut Transaction,
    path: &StatePath,
    upstreams: impl IntoIterator<Item = &StatePath>,
) -> Result<()> {
    for upstream in upstreams {
        let row = columns! { path: path, upstream: upstream };
        insert("secret_sources", row).push("ON CONFLICT DO NOTHING").execute(tx).await?;
    }
    Ok(())
}
