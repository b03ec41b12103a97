//! Scanning what has been written, after the writer has had its answer.

use std::collections::BTreeSet;
use std::mem::take;
use std::time::Duration;

use statekeep_api::StatePath;
use statekeep_formats::entry::Entry;
use statekeep_formats::state;
use statekeep_scan::{Scanner, Series};
use statekeep_seal::Shelf;

use super::known::{Known, remember};
use super::masking::{self, MarkedValue, Masking};
use super::report::Report;
use super::sources::{self, Readable};
use super::{look_back, tally};
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::Result;
use crate::jobs;
use crate::keys::content::Place;
use crate::states::links::{self, SeenIn};
use crate::states::upstreams::upstream;
use crate::states::{State, versions};
use crate::store::{Connection, Single, Sql, Transaction, change, sql};

/// Lets a run finish its writes first, so that scanning does not compete with it.
const QUIET_TIME: Duration = Duration::from_secs(5);

pub async fn scan_soon(tx: &mut Transaction, path: &StatePath) -> Result<()> {
    jobs::enqueue(tx, jobs::SCAN, path.as_str(), QUIET_TIME).await
}

/// Versions are scanned in order, so those after the last that has a report are the ones left.
async fn pending<'s>(db: &mut Connection, state: &'s State) -> Result<Vec<Place<'s>>> {
    let last =
        sql("SELECT coalesce(max(number), 0) AS value FROM scans WHERE path = $1 AND shelf = $2");
    let Single::<i64>(last) = last.bind(&state.path).bind(Shelf::Version.name()).one(db).await?;
    let head = state.head.unwrap_or(0);
    let next = if state.needs_rescan { head.min(last + 1) } else { last + 1 };
    let versions = next.max(state.first_version)..=head;
    let writes = sql("SELECT id AS value FROM quarantine q WHERE path = $1 AND status = 'pending'
        AND NOT EXISTS (SELECT 1 FROM scans WHERE path = $1 AND shelf = $2 AND number = q.id) ORDER BY id");
    let writes = writes.bind(&state.path).bind(Shelf::Quarantined.name()).all(db).await?;
    let writes =
        writes.into_iter().map(|Single(number)| Place { state, shelf: Shelf::Quarantined, number });
    Ok(versions
        .map(|number| Place { state, shelf: Shelf::Version, number })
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
    /// The upstreams whose secrets its author could read.
    sources: BTreeSet<StatePath>,
}

/// Oldest first, so that each scan knows the secrets of those before it.
pub async fn scan_pending(app: &App, path: &StatePath) -> Result<()> {
    let mut db = app.store.read().await?;
    let Some(state) = State::find(&mut db, path).await? else { return Ok(()) };
    let places = pending(&mut db, &state).await?;
    drop(db);
    if places.is_empty() {
        return Ok(());
    }
    let (mut series, mut expected) = (Series::default(), 0);
    let masking = std::sync::Arc::new(Masking::as_scanned(app, path).await?);
    let mut open_outputs = BTreeSet::new();
    for place in places {
        let known = Known::on(app, path).await?;
        // Another scan has found a secret, of which the series has seen no copies.
        let mut carried =
            Some(take(&mut series)).filter(|_| known.count() == expected).unwrap_or_default();
        expected = known.count();
        let (shared, owned_path, hidden) = (app.clone(), path.clone(), masking.clone());
        let look = move |text: &str, entries: &[Entry]| {
            (scan(&shared, &owned_path, (&known, &hidden), &mut carried, text, entries), carried)
        };
        let mut scanned = match read(app, place, look).await? {
            Ok((scanned, carried)) => {
                series = carried;
                scanned?
            }
            Err(cause) => Scanned::unread(cause),
        };
        expected += scanned.statements.len();
        let named = scanned.upstreams.clone().unwrap_or_default();
        let mut readable = Readable::by_author(app, place, &named).await?;
        readable.open_outputs.retain(|upstream| open_outputs.insert(upstream.clone()));
        let handed_on = readable.in_open_outputs(app).await?;
        scanned.marked.extend(masking.unremembered(handed_on.iter().map(String::as_str)));
        scanned.sources = readable.secrets;
        store(app, place, scanned).await?;
    }
    Ok(())
}

/// Marks what would be scanned next as not scanned, since trying has killed the server.
pub async fn skip_next_scan(app: &App, path: &StatePath) -> Result<()> {
    let Some(state) = State::find(&mut app.store.read().await?, path).await? else { return Ok(()) };
    let places = pending(&mut app.store.read().await?, &state).await?;
    let Some(place) = places.into_iter().next() else { return Ok(()) };
    store(app, place, Scanned::unread("the server died each time that it was scanned".into())).await
}

impl Scanned {
    fn unread(cause: String) -> Self {
        Self { report: Report { unread: vec![cause], ..Report::default() }, ..Self::default() }
    }
}

async fn store(
    app: &App,
    place: Place<'_>,
    Scanned { report, statements, marked, upstreams, sources }: Scanned,
) -> Result<()> {
    let (path, record) =
        (&place.state.path, report.insert(app, place)?.push("ON CONFLICT DO NOTHING"));
    let (version, quarantine_id) = place.numbers();
    let ends_rescan = place.state.needs_rescan && version == place.state.head;
    change!(app.store, path, [app, path], |tx| {
        State::lock(tx, &path).await?;
        masking::remember(&app, tx, &path, marked).await?;
        sources::add(tx, &path, &sources).await?;
        if ends_rescan {
            sql("UPDATE states SET needs_rescan = FALSE WHERE path = $1")
                .bind(&path)
                .execute(tx)
                .await?;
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
            tally::note_findings(tx, &path, report.unread.is_empty()).await?;
        }
        if let Some((number, upstreams)) = version.zip(upstreams)
            && let Some((version, _)) = versions::find(tx, &path, number).await?
        {
            // What could not be read may still hold those that were there.
            let least = if report.unread.is_empty() { 0 } else { tally::live(tx, &path).await? };
            tally::set_live(
                tx,
                &path,
                least.max(report.sightings.len() as i64),
                version.authored_at,
            )
            .await?;
            links::replace(tx, &path, SeenIn::State, upstreams).await?;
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
    place: Place<'_>,
    work: impl FnOnce(&str, &[Entry]) -> T + Send + 'static,
) -> Result<Result<T, String>> {
    let Some(filed) = place.find(&mut app.store.read().await?).await? else {
        return Ok(Err("it is no longer stored".into()));
    };
    let content = match place.open(app, &filed).await {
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
    (known, masking): (&Known, &Masking),
    series: &mut Series,
    text: &str,
    all: &[Entry],
) -> Result<Scanned> {
    let (entries, scan) =
        series.scan(&Scanner { known: Some(known), ..Scanner::new(&app.catalog) }, all);
    let (mut report, mut statements) = (Report::default(), Vec::new());
    for hit in &scan.hits {
        let fingerprint = app.keys.fingerprints.fingerprint(hit.secret.as_bytes());
        if !known.contains(&fingerprint) && !report.sightings.contains_key(&fingerprint) {
            statements.push(remember(app, path, &fingerprint, &hit.secret)?);
        }
        report.add(fingerprint, &entries, &scan, hit);
    }
    report.unread =
        scan.unread.iter().map(|unread| format!("{}: {}", unread.address, unread.cause)).collect();
    let marked = masking.unremembered(masking.masker_after(&entries, &scan).marked_values());
    let upstreams = Some(upstreams_in(text, all));
    Ok(Scanned { report, statements, marked, upstreams, sources: BTreeSet::new() })
}
