//! The outputs of other paths that a plan has read. Its apply does not read them again, so a change
//! to one makes it stale. That is found out when the plan is next looked at, which keeps an
//! upstream's write from having to lock other states.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use statekeep_api::{Code, Downstream, PlanStatus, StatePath, Upstream};
use statekeep_db::{Connection, Single, Transaction, change, columns, from_row, insert, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_formats::plan::reads::{Names, RemoteRead, changed_outputs};
use statekeep_formats::state::Snapshot;
use statekeep_policy::lifecycle::PlanEvent;
use statekeep_policy::{Actor, Intent, Operation, Scope, allows};
use tokio::task::spawn_blocking;

use super::{Record, content, served};
use crate::app::App;
use crate::history::versions;
use crate::locks;
use crate::secrets::handed_on::{Copies, Readable};
use crate::secrets::scan_pending;
use crate::states::State;
use crate::states::links::upstream;

pub(super) const UNNAMED: &str = "another stack";
const CHANGED: &str = "an output that it read from ";

/// Why a plan is stale.
pub(super) fn changed(upstream: &str) -> String {
    format!("{CHANGED}{upstream} has changed")
}

pub(super) fn without_upstream(note: &str) -> String {
    if note.starts_with(CHANGED) { changed(UNNAMED) } else { note.into() }
}

pub struct Read {
    upstream: StatePath,
    /// Through `/state/`, which a freeze does not hold back.
    whole: bool,
    /// The last one known to give the plan's values.
    version: i64,
}

from_row!(Read { upstream, whole, version });

/// What a plan says that it has read.
pub struct ClaimedReads {
    pub server: Option<String>,
    pub remote: Vec<RemoteRead>,
    pub inputs_from: BTreeMap<String, i64>,
    /// A partial plan keeps old values in the data sources that it does not visit.
    pub are_all_fresh: bool,
}

impl ClaimedReads {
    /// The hidden values that the plan has from its upstreams.
    pub async fn handed_on(&self, app: &App, actor: &Actor, copies: Copies) -> Result<Vec<String>> {
        let mut named = copies.upstreams();
        named.extend(self.inputs_from.keys().flat_map(|path| path.parse()));
        let mut found = Vec::new();
        for path in named {
            scan_pending(app, &path).await?;
            let may = |operation| allows(actor, operation, Scope::Path(&path));
            if may(Operation::ReadOutputs) {
                let with_sensitive = may(Operation::ReadSensitiveOutputs);
                found.extend(Readable { path, version: None, with_sensitive }.hidden(app).await?);
            }
        }
        found.extend(copies.hidden(app).await?);
        Ok(found)
    }
}

#[derive(Default)]
pub struct Reads {
    tracked: BTreeMap<StatePath, (Read, Names)>,
    /// How many are of states that are kept elsewhere.
    pub untracked: u64,
}

/// Empty for version 0.
async fn open(app: &App, path: &StatePath, version: i64) -> Result<Bytes> {
    let state = State::find(&mut app.store.read().await?, path).await?;
    match state.filter(|_| version > 0) {
        Some(state) => versions::open(app, &state, version).await,
        None => Ok(Bytes::new()),
    }
}

fn snapshot(content: &[u8]) -> Option<Snapshot<'_>> {
    if content.is_empty() { Some(Snapshot::default()) } else { Snapshot::read(content).ok() }
}

fn unreadable(actor: &Actor, path: &StatePath) -> Error {
    let message = format!(
        "the plan reads the outputs of {path}, which {} may not; grant it the role outputs there",
        actor.name
    );
    Error::new(Kind::Denied, Code::Denied, message).kept_from_logs()
}

impl Reads {
    fn add(&mut self, read: Read, names: Names) {
        let merged = match self.tracked.remove(&read.upstream) {
            Some((earlier, its)) => (earlier, its.zip(names).map(|(a, b)| &a | &b)),
            None => (read, names),
        };
        self.tracked.insert(merged.0.upstream.clone(), merged);
    }

    /// Fails unless the planner may read each upstream, and has read what it now gives.
    pub async fn admit(
        app: &App,
        actor: &Actor,
        own: &StatePath,
        claims: ClaimedReads,
    ) -> Result<Self> {
        let mut reads = Self::default();
        let may = |operation, path: &StatePath| allows(actor, operation, Scope::Path(path));
        for (path, version) in claims.inputs_from {
            let upstream: StatePath = path.parse().map_err(|cause| {
                Error::invalid(Code::NotAPlan, format!("the plan's notes are damaged: {cause}"))
            })?;
            may(Operation::ReadCurrent, &upstream)
                .then_some(())
                .ok_or_else(|| unreadable(actor, &upstream))?;
            reads.add(Read { upstream, whole: true, version }, None);
        }
        let mut by_source = BTreeMap::<_, Vec<RemoteRead>>::new();
        for remote in claims
            .remote
            .into_iter()
            .filter(|it| it.names.as_ref().is_none_or(|names| !names.is_empty()))
        {
            let is_ours = claims
                .server
                .as_ref()
                .is_some_and(|url| remote.url.starts_with(&format!("{url}/")));
            match upstream(&remote.url) {
                Some((path, _)) if is_ours && path == *own => {}
                Some((path, whole)) => {
                    by_source.entry((path, whole, is_ours)).or_default().push(remote)
                }
                None => reads.untracked += 1,
            }
        }
        for ((path, whole, is_ours), remotes) in by_source {
            let is_allowed = may(Operation::ReadOutputs, &path);
            let with_sensitive = may(Operation::ReadSensitiveOutputs, &path);
            let version = match is_allowed {
                true => served::served_version(&mut app.store.read().await?, &path, whole).await?,
                false if is_ours => return Err(unreadable(actor, &path)),
                false => 0,
            };
            let content = open(app, &path, version).await?;
            let compare = move || {
                let upstream = snapshot(&content);
                let agrees = |it: &RemoteRead| {
                    upstream.as_ref().is_some_and(|state| it.agrees_with(state, with_sensitive))
                };
                remotes.into_iter().map(|it| (agrees(&it), it.names)).collect::<Vec<_>>()
            };
            // Under another host name it is taken to be this server's if its values are.
            for (agrees, names) in spawn_blocking(compare).await? {
                if agrees && (is_ours || version > 0) {
                    reads.add(Read { upstream: path.clone(), whole, version }, names);
                } else if is_ours && claims.are_all_fresh {
                    let message = format!(
                        "the plan is stale: the outputs that it read from {path} are not the current ones. Plan again"
                    );
                    return Err(Error::conflict(Code::Stale, message).kept_from_logs());
                } else {
                    reads.untracked += 1;
                }
            }
        }
        Ok(reads)
    }

    pub fn upstreams(&self) -> Vec<Upstream> {
        self.tracked
            .iter()
            .map(|(path, (_, names))| Upstream { path: path.clone(), outputs: names.clone() })
            .collect()
    }

    pub async fn store(self, tx: &mut Transaction, plan_id: &str) -> Result<()> {
        for (Read { upstream, whole, version }, _) in self.tracked.into_values() {
            let row =
                columns! { plan_id: plan_id, upstream: &upstream, whole: whole, version: version };
            insert("plan_reads", row).execute(tx).await?;
        }
        Ok(())
    }
}

/// The plan's reads whose upstream has moved on, each with the version that it now gives.
async fn behind(db: &mut Connection, plan_id: &str) -> Result<Vec<(Read, i64)>> {
    let mut found = Vec::new();
    for read in
        sql("SELECT * FROM plan_reads WHERE plan_id = $1").bind(plan_id).all::<Read>(db).await?
    {
        let now = served::served_version(db, &read.upstream, read.whole).await?;
        found.extend((now != read.version).then_some((read, now)));
    }
    Ok(found)
}

/// Fails, so that the caller tries again, if an upstream has moved on since [`refresh`].
pub async fn require_compared(db: &mut Connection, plan_id: &str) -> Result<()> {
    match behind(db, plan_id).await?.pop() {
        Some(_) => Err(Error::new(
            Kind::Unavailable,
            Code::Unavailable,
            "a stack that the plan has read was written just now; try again",
        )),
        None => Ok(()),
    }
}

pub async fn require_upstreams_at_rest(
    app: &App,
    db: &mut Connection,
    actor: &Actor,
    plan_id: &str,
) -> Result<()> {
    let Some(path) = running_upstream(app, db, plan_id).await? else { return Ok(()) };
    let upstream = if actor.has_role_on(&path) { path.as_str() } else { UNNAMED };
    let message = format!(
        "an apply of {upstream} is under way, and may change an output that plan {plan_id} has read. \
         `statekeep apply {plan_id} --wait` waits for that"
    );
    Err(Error::conflict(Code::UpstreamRunning, message).kept_from_logs())
}

/// An upstream whose apply is under way and will, or may, change an output that the plan has read.
pub async fn running_upstream(
    app: &App,
    db: &mut Connection,
    plan_id: &str,
) -> Result<Option<StatePath>> {
    for Upstream { path, outputs } in Record::load(db, plan_id).await?.facts(app)?.upstreams {
        let lock = locks::held(db, &path).await?;
        let Some(lock) = lock.filter(|lock| Intent::of(&lock.operation) != Intent::Read) else {
            continue;
        };
        // An apply with no plan may change any of them.
        let changing = match &lock.provenance.run_id {
            Some(run) => {
                let plan = sql("SELECT plan_id AS value FROM runs WHERE id = $1").bind(run);
                let Single::<String>(plan) = plan.one(db).await?;
                Record::load(db, &plan).await?.facts(app)?.changed_outputs
            }
            None => None,
        };
        let is_affected = match (&changing, &outputs) {
            (Some(changing), Some(read)) => !changing.is_disjoint(read),
            (Some(changing), None) => !changing.is_empty(),
            (None, _) => true,
        };
        if is_affected {
            return Ok(Some(path));
        }
    }
    Ok(None)
}

/// The plan as it stands once its upstreams have been looked at.
pub async fn refresh(app: &App, mut record: Record) -> Result<Record> {
    if record.outdated || !matches!(record.status, PlanStatus::Pending | PlanStatus::Applied) {
        return Ok(record);
    }
    let behind = behind(&mut app.store.read().await?, &record.id).await?;
    for (Read { upstream, version, .. }, now) in behind {
        let names = record
            .facts(app)?
            .upstreams
            .into_iter()
            .find(|it| it.path == upstream)
            .and_then(|it| it.outputs);
        let is_same = match (open(app, &upstream, version).await, open(app, &upstream, now).await) {
            (Ok(old), Ok(new)) => {
                let compare = move || {
                    snapshot(&old)
                        .zip(snapshot(&new))
                        .is_some_and(|(old, new)| changed_outputs(&names, &old, &new).is_empty())
                };
                spawn_blocking(compare).await?
            }
            (Err(error), _) | (_, Err(error)) if error.kind == Kind::Unavailable => {
                return Err(error);
            }
            _ => false,
        };
        let Record { id, path, .. } = record;
        record = change!(app.store, path, [path], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            let record = Record::load(tx, &id).await?;
            if is_same {
                let update =
                    sql("UPDATE plan_reads SET version = $1 WHERE plan_id = $2 AND upstream = $3");
                update.bind(now).bind(&id).bind(&upstream).execute(tx).await?;
                return Ok(record);
            }
            sql("UPDATE plans SET outdated = TRUE WHERE id = $1").bind(&id).execute(tx).await?;
            if record.status == PlanStatus::Pending {
                let cause = changed(upstream.as_str());
                content::close(tx, &state, &record, PlanEvent::Voided, Some(&cause)).await?;
            }
            Record::load(tx, &id).await
        })
        .await?;
    }
    Ok(record)
}

/// The paths that read one of these outputs, by their last applied plan and by those since.
pub async fn readers(
    app: &App,
    db: &mut Connection,
    path: &StatePath,
    outputs: &BTreeSet<String>,
) -> Result<Vec<Downstream>> {
    let plans = Record::select().with("AND id IN (SELECT plan_id FROM plan_reads WHERE upstream = ?)", Some(path)).push(
        "AND NOT EXISTS (SELECT 1 FROM plans later WHERE later.path = plans.path AND later.number > plans.number
                         AND later.status = 'applied' AND NOT later.is_edit)",
    );
    let mut found = BTreeMap::<StatePath, BTreeSet<String>>::new();
    for record in plans.all::<Record>(db).await? {
        for read in record.facts(app)?.upstreams.into_iter().filter(|it| it.path == *path) {
            let changed = read.outputs.map_or(outputs.clone(), |names| &names & outputs);
            found.entry(record.path.clone()).or_default().extend(changed);
        }
    }
    Ok(found
        .into_iter()
        .filter(|(_, outputs)| !outputs.is_empty())
        .map(|(path, outputs)| Downstream { path, outputs })
        .collect())
}
