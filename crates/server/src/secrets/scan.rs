//! Scanning what has been written, after the writer has had its answer.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use statekeep_api::StatePath;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_formats::state;
use statekeep_scan::Scanner;

use super::known::{Known, remember};
use super::report::{Reach, Report};
use super::tally;
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::Result;
use crate::jobs;
use crate::keys::content::Place;
use crate::states::links::{self, SeenIn};
use crate::states::upstreams::upstream;
use crate::states::{State, versions};
use crate::store::{Single, Sql, Transaction, change, sql};

/// Lets a run finish its writes first, so that scanning does not compete with it.
const QUIET_TIME: Duration = Duration::from_secs(5);

pub async fn scan_soon(tx: &mut Transaction, path: &StatePath) -> Result<()> {
    jobs::enqueue(tx, jobs::SCAN, path.as_str(), QUIET_TIME).await
}

/// Oldest first, so that each scan knows the secrets of those before it.
pub async fn scan_pending(app: &App, path: &StatePath) -> Result<()> {
    let mut db = app.store.read().await?;
    let Some(state) = State::find(&mut db, path).await? else { return Ok(()) };
    let done = sql("SELECT shelf || number AS value FROM scans WHERE path = $1")
        .bind(path)
        .all(&mut db)
        .await?;
    let done: HashSet<String> = done.into_iter().map(|Single(place)| place).collect();
    let places = Place::all(&mut db, &state).await?;
    drop(db);
    for place in places
        .into_iter()
        .filter(|place| !done.contains(&format!("{}{}", place.shelf.name(), place.number)))
    {
        let known = Known::on(app, path).await?;
        let (shared, owned_path) = (app.clone(), path.clone());
        let scanned = read(app, place, move |text, entries| {
            (scan(&shared, &owned_path, &known, entries), upstreams_in(text, entries))
        })
        .await?;
        let ((report, statements), upstreams) = match scanned {
            Ok((scanned, upstreams)) => (scanned?, Some(upstreams)),
            Err(cause) => ((Report { unread: vec![cause], ..Report::default() }, Vec::new()), None),
        };
        let record = report.insert(app, place)?.push("ON CONFLICT DO NOTHING");
        let (version, quarantine_id) = place.numbers();
        change!(app.store, path, [path], |tx| {
            State::lock(tx, &path).await?;
            let mut new = 0;
            for statement in statements {
                new += statement.execute(tx).await?;
            }
            if new > 0 {
                let event = NewEvent::by_server("secrets.found").path(&path).version(version);
                tx.record(event.with("quarantine_id", quarantine_id).with("count", new));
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
                tally::set_live(tx, &path, report.sightings.len() as i64, version.authored_at)
                    .await?;
                links::replace(tx, &path, SeenIn::State, upstreams).await?;
            }
            Ok(())
        })
        .await?;
    }
    Ok(())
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

/// The report, and the statements that record the secrets that are new.
fn scan(
    app: &App,
    path: &StatePath,
    known: &Known,
    entries: &[Entry],
) -> Result<(Report, Vec<Sql>)> {
    let scan = Scanner { known: Some(known), ..Scanner::new(&app.catalog) }.scan(entries);
    let (mut report, mut statements) = (Report::default(), Vec::new());
    for hit in &scan.hits {
        let fingerprint = app.keys.fingerprints.fingerprint(hit.secret.as_bytes());
        if !known.contains(&fingerprint) && !report.sightings.contains_key(&fingerprint) {
            statements.push(remember(app, path, &fingerprint, &hit.secret)?);
        }
        let sighting = report.sightings.entry(fingerprint).or_default();
        sighting.places.push(scan.finding(entries, hit));
        sighting.reach = sighting.reach.max(match &entries[hit.entry] {
            entry if entry.kind != Kind::Value => Reach::State,
            output if output.marks.0.is_empty() => Reach::Outputs,
            _ => Reach::SensitiveOutputs,
        });
    }
    report.unread =
        scan.unread.iter().map(|unread| format!("{}: {}", unread.address, unread.cause)).collect();
    Ok((report, statements))
}
