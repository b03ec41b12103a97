//! Scanning what has been written, after the writer has had its answer.

use std::collections::BTreeSet;
use std::mem::take;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use statekeep_api::StatePath;
use statekeep_db::{Connection, Single, Sql, change, sql};
use statekeep_error::Result;
use statekeep_formats::entry::Entry;
use statekeep_formats::state;
use statekeep_scan::mask::is_lasting;
use statekeep_scan::{Scanner, Series, search_json};
use statekeep_seal::OwnerKind;

use super::handed_on::{Copies, Readable};
use super::known::{KnownSecrets, remember};
use super::masking::MarkedValue;
use super::report::Report;
use super::{Masking, handed_on, look_back, masking, tally};
use crate::app::App;
use crate::blobs::BlobOwner;
use crate::event::NewEvent;
use crate::history::{scan_soon, versions};
use crate::states::links::{SeenIn, upstream};
use crate::states::{State, links};

/// How long a chain of upstreams is scanned first. The rest reach their readers by a later scan.
const MOST_DEPTH: usize = 8;

/// Versions are scanned in order, so those after the last that has a report are the ones left.
async fn pending<'s>(db: &mut Connection, state: &'s State) -> Result<Vec<BlobOwner<'s>>> {
    let last =
        sql("SELECT coalesce(max(number), 0) AS value FROM scans WHERE path = $1 AND shelf = $2");
    let Single::<i64>(last) =
        last.bind(&state.path).bind(OwnerKind::Version.name()).one(db).await?;
    let head = state.head.unwrap_or(0);
    let next = state.rescan_from.unwrap_or(i64::MAX).min(last + 1);
    let versions = next.max(state.first_version)..=head;
    let writes = sql("SELECT id AS value FROM quarantine q WHERE path = $1 AND status = 'pending'
        AND NOT EXISTS (SELECT 1 FROM scans WHERE path = $1 AND shelf = $2 AND number = q.id) ORDER BY id");
    let writes = writes.bind(&state.path).bind(OwnerKind::Quarantined.name()).all(db).await?;
    let writes = writes.into_iter().map(|Single(number)| BlobOwner {
        state,
        kind: OwnerKind::Quarantined,
        number,
    });
    Ok(versions
        .map(|number| BlobOwner { state, kind: OwnerKind::Version, number })
        .chain(writes)
        .collect())
}

#[derive(Default)]
struct Scanned {
    report: Report,
    /// They record the secrets that are new.
    statements: Vec<Sql>,
    marked: Vec<MarkedValue>,
    /// `None` if it could not be read.
    upstreams: Option<BTreeSet<StatePath>>,
    /// The fingerprints of their names.
    hidden_outputs: Vec<String>,
    copies: Copies,
}

pub async fn scan_pending(app: &App, path: &StatePath) -> Result<()> {
    scan_path(app, path, &mut BTreeSet::from([path.clone()]), MOST_DEPTH).await
}

/// Boxed, since it and [`scan_path`] call each other.
fn scan_upstream<'a>(
    app: &'a App,
    path: &'a StatePath,
    visited: &'a mut BTreeSet<StatePath>,
    depth: usize,
) -> BoxFuture<'a, Result<()>> {
    Box::pin(async move {
        match depth.checked_sub(1).filter(|_| visited.insert(path.clone())) {
            Some(depth) => scan_path(app, path, visited, depth).await,
            None => Ok(()),
        }
    })
}

/// A stack that has a copy of an output must learn that the output is now hidden.
async fn rescan_readers(app: &App, upstream: &StatePath) -> Result<()> {
    let readers = links::readers_of(&mut app.store.read().await?, upstream).await?;
    for path in &readers {
        change!(app.store, path, [app, path], |tx| {
            State::lock_existing(tx, &path).await?.request_rescan(tx).await?;
            scan_soon(&app, tx, &path).await
        })
        .await?;
    }
    Ok(())
}

/// Oldest first, so that each scan knows the secrets of those before it.
async fn scan_path(
    app: &App,
    path: &StatePath,
    visited: &mut BTreeSet<StatePath>,
    depth: usize,
) -> Result<()> {
    let mut db = app.store.read().await?;
    let Some(state) = State::find(&mut db, path).await? else { return Ok(()) };
    let places = pending(&mut db, &state).await?;
    drop(db);
    if places.is_empty() {
        return Ok(());
    }
    let mut series = Series::default();
    let mut expected = 0;
    let masking = Arc::new(Masking::as_scanned(app, path).await?);
    let mut opened = BTreeSet::new();
    let mut hidden_outputs = handed_on::hidden_outputs(app, path).await?;
    for owner in places {
        let known = KnownSecrets::on(app, path).await?;
        // Another scan has found a secret, of which the series has seen no copies.
        let mut carried =
            Some(take(&mut series)).filter(|_| known.count() == expected).unwrap_or_default();
        expected = known.count();
        let shared = app.clone();
        let owned_path = path.clone();
        let hidden = masking.clone();
        let look = move |text: &str, entries: &[Entry]| {
            (scan(&shared, &owned_path, (&known, &hidden), &mut carried, text, entries), carried)
        };
        let mut scanned = match read(app, owner, look).await? {
            Ok((scanned, carried)) => {
                series = carried;
                scanned?
            }
            Err(cause) => Scanned::unread(cause),
        };
        expected += scanned.statements.len();
        let named = scanned.copies.upstreams();
        let mut readable = Readable::by_author(app, owner, &named).await?;
        readable.retain(|upstream| opened.insert(upstream.clone()));
        for upstream in named.iter().chain(readable.iter().map(|it| &it.path)) {
            scan_upstream(app, upstream, visited, depth).await?;
        }
        take_in_upstreams(app, owner, &masking, &readable, &mut scanned).await?;
        scanned.hidden_outputs.retain(|name| hidden_outputs.insert(name.clone()));
        if !scanned.hidden_outputs.is_empty() {
            rescan_readers(app, path).await?;
        }
        store(app, owner, scanned).await?;
    }
    Ok(())
}

/// Adds what the upstreams' outputs have handed on, if any of that is new.
async fn take_in_upstreams(
    app: &App,
    owner: BlobOwner<'_>,
    masking: &Arc<Masking>,
    readable: &[Readable],
    scanned: &mut Scanned,
) -> Result<()> {
    let mut values = take(&mut scanned.copies).hidden(app).await?;
    let mut secrets = Vec::new();
    for upstream in readable {
        let hidden = upstream.hidden(app).await?;
        if !hidden.is_empty() {
            let prints = hidden.iter().map(|it| app.keys.fingerprints.fingerprint(it.as_bytes()));
            secrets.push(KnownSecrets::among(app, &upstream.path, &prints.collect()).await?);
        }
        values.extend(hidden);
    }
    values.retain(|value| is_lasting(value));
    let handed = masking.unremembered(values.iter().map(String::as_str));
    if handed.is_empty() && secrets.iter().all(|known| known.is_among(&masking.secrets)) {
        return Ok(());
    }
    let shared = app.clone();
    let hidden = masking.clone();
    let look = move |text: &str, entries: &[Entry]| {
        let mut copied = BTreeSet::new();
        for known in &secrets {
            search_json(text, known, &mut |secret| _ = copied.insert(secret.to_owned()));
        }
        // The path's own outputs may hand them on in turn.
        let masker = hidden.masker(&[]).also_hiding(values);
        (copied, handed_on::hidden_outputs_in(&shared, &masker, entries))
    };
    let (copied, outputs) = read(app, owner, look).await?.unwrap_or_default();
    // Looking back then finds their places, in this version too.
    for secret in copied {
        let fingerprint = app.keys.fingerprints.fingerprint(secret.as_bytes());
        scanned.statements.push(remember(app, &owner.state.path, &fingerprint, &secret)?);
    }
    scanned.hidden_outputs.extend(outputs);
    scanned.marked.extend(handed);
    Ok(())
}

/// Marks what would be scanned next as not scanned, since trying has killed the server.
pub async fn skip_next_scan(app: &App, path: &StatePath) -> Result<()> {
    let Some(state) = State::find(&mut app.store.read().await?, path).await? else { return Ok(()) };
    let places = pending(&mut app.store.read().await?, &state).await?;
    let Some(owner) = places.into_iter().next() else { return Ok(()) };
    store(app, owner, Scanned::unread("the server died each time that it was scanned".into())).await
}

impl Scanned {
    fn unread(cause: String) -> Self {
        Self { report: Report { unread: vec![cause], ..Report::default() }, ..Self::default() }
    }
}

async fn store(
    app: &App,
    owner: BlobOwner<'_>,
    Scanned { report, statements, marked, upstreams, hidden_outputs, .. }: Scanned,
) -> Result<()> {
    let path = &owner.state.path;
    let record = report.insert(app, owner)?.push("ON CONFLICT DO NOTHING");
    let (version, quarantine_id) = owner.numbers();
    let rescanned = version.filter(|_| owner.state.rescan_from.is_some());
    change!(app.store, path, [app, path], |tx| {
        let state = State::lock_existing(tx, &path).await?;
        masking::remember(&app, tx, &state, marked).await?;
        handed_on::add_hidden_outputs(tx, &state, hidden_outputs).await?;
        if let Some(number) = rescanned {
            state.note_rescan(tx, number).await?;
        }
        let mut new = 0;
        for statement in statements {
            new += statement.execute(tx).await?;
        }
        if new > 0 {
            let event = NewEvent::by_server("secrets.found").path(&path).version(version);
            tx.record(event.with("quarantine_id", quarantine_id).with("count", new));
            look_back::later(tx, &path).await?;
        }
        if record.execute(tx).await? == 0 {
            return Ok(());
        }
        if !report.sightings.is_empty() || !report.unread.is_empty() {
            state.note_findings(tx, !report.unread.is_empty()).await?;
        }
        if let Some((number, upstreams)) = version.zip(upstreams)
            && let Some((version, _)) = versions::find(tx, &path, number).await?
        {
            // What could not be read may still hold those that were there.
            let least = if report.unread.is_empty() { 0 } else { tally::live(tx, &path).await? };
            tally::set_live(
                tx,
                &state,
                least.max(report.sightings.len() as i64),
                version.authored_at,
            )
            .await?;
            links::replace(tx, &state, SeenIn::State, upstreams).await?;
        }
        Ok(())
    })
    .await
}

fn upstreams_in(text: &str, entries: &[Entry]) -> BTreeSet<StatePath> {
    let has_any = entries.iter().any(|entry| entry.resource_type == "terraform_remote_state");
    let addresses = has_any.then(|| state::remote_state_addresses(text.as_bytes()).ok()).flatten();
    addresses.iter().flatten().filter_map(|address| Some(upstream(address)?.0)).collect()
}

/// Opens content and gives its text and entries to `work`, off the async threads. The inner error
/// says why it cannot be read.
pub async fn read<T: Send + 'static>(
    app: &App,
    owner: BlobOwner<'_>,
    work: impl FnOnce(&str, &[Entry]) -> T + Send + 'static,
) -> Result<Result<T, String>> {
    let Some(blob) = owner.find(&mut app.store.read().await?).await? else {
        return Ok(Err("it is no longer stored".into()));
    };
    let content = match owner.open(app, &blob).await {
        Err(error) if error.is_damage() => return Ok(Err(error.message)),
        other => other?,
    };
    let parse_and_work = move || {
        let text = std::str::from_utf8(&content).map_err(|_| "it is not UTF-8")?;
        Ok(work(text, &state::entries(text).map_err(|cause| cause.to_string())?))
    };
    Ok(tokio::task::spawn_blocking(parse_and_work).await?)
}

fn scan(
    app: &App,
    path: &StatePath,
    (known, masking): (&KnownSecrets, &Masking),
    series: &mut Series,
    text: &str,
    all: &[Entry],
) -> Result<Scanned> {
    let (entries, scan) =
        series.scan(&Scanner { known: Some(known), ..Scanner::new(&app.catalog) }, all);
    let mut report = Report::default();
    let mut statements = Vec::new();
    for hit in &scan.hits {
        let fingerprint = app.keys.fingerprints.fingerprint(hit.secret.as_bytes());
        if !known.contains(&fingerprint) && !report.sightings.contains_key(&fingerprint) {
            statements.push(remember(app, path, &fingerprint, &hit.secret)?);
        }
        report.add(fingerprint, &entries, &scan, hit);
    }
    report.unread =
        scan.unread.iter().map(|unread| format!("{}: {}", unread.address, unread.cause)).collect();
    let masker = masking.masker_after(&entries, &scan);
    Ok(Scanned {
        report,
        statements,
        marked: masking.unremembered(masker.marked_values()),
        upstreams: Some(upstreams_in(text, all)),
        hidden_outputs: handed_on::hidden_outputs_in(app, &masker, all),
        copies: Copies::of(all),
    })
}
