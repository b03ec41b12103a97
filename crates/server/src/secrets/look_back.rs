//! Searching what was scanned before a secret became known. A value can lie in a state, with
//! nothing to give it away, long before it is marked, and whoever read it then has had it too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use statekeep_api::{StatePath, Time};
use statekeep_db::{Single, Transaction, change, jobs, sql};
use statekeep_error::Result;
use statekeep_formats::entry::Entry;
use statekeep_scan::{Scanner, Series};
use statekeep_seal::OwnerKind;

use super::known::KnownSecrets;
use super::report::Report;
use super::{read, tally};
use crate::app::App;
use crate::blobs::BlobOwner;
use crate::states::State;

/// One pass over the history then serves all the secrets of a busy spell.
const QUIET_TIME: Duration = Duration::from_secs(3600);

pub async fn later(tx: &mut Transaction, path: &StatePath) -> Result<()> {
    jobs::enqueue(tx, jobs::LOOK_BACK, path.as_str(), QUIET_TIME).await
}

/// Adds the copies of new secrets to the earlier reports.
pub async fn look_back(app: &App, path: &StatePath) -> Result<()> {
    let mut db = app.store.read().await?;
    let new = sql("SELECT fingerprint AS value FROM secrets WHERE path = $1 AND NOT looked_back");
    let new: BTreeSet<String> =
        new.bind(path).all(&mut db).await?.into_iter().map(|Single(it)| it).collect();
    if new.is_empty() {
        return Ok(());
    }
    let state = State::require(&mut db, path).await?;
    drop(db);
    let known = Arc::new(KnownSecrets::among(app, path, &new).await?);
    let mut series = Series::default();
    let mut unseen = new.clone();
    for report in Report::all(app, path).await? {
        let (kind, number, Report { sightings, unread }) = report?;
        // A version's scan knew the secrets of those before it.
        if kind == OwnerKind::Version {
            unseen.retain(|it| !sightings.contains_key(it));
        }
        let wanted = if kind == OwnerKind::Version { &unseen } else { &new };
        let was_passed_over = sightings.is_empty() && !unread.is_empty();
        if !was_passed_over && wanted.iter().any(|it| !sightings.contains_key(it)) {
            series = search(app, BlobOwner { state: &state, kind, number }, &known, series).await?;
        }
    }
    change!(app.store, path, [path], |tx| {
        for fingerprint in new {
            let done =
                sql("UPDATE secrets SET looked_back = TRUE WHERE path = $1 AND fingerprint = $2");
            done.bind(&path).bind(fingerprint).execute(tx).await?;
        }
        Ok(())
    })
    .await
}

async fn search(
    app: &App,
    owner: BlobOwner<'_>,
    known: &Arc<KnownSecrets>,
    mut series: Series,
) -> Result<Series> {
    let Some(seen) = owner.find(&mut app.store.read().await?).await? else { return Ok(series) };
    let shared = app.clone();
    let known = known.clone();
    let look = move |_: &str, all: &[Entry]| {
        let scanner = Scanner { known: Some(&*known), ..Scanner::new(&shared.catalog) };
        let (entries, scan) = series.scan(&scanner, all);
        let mut found = Report::default();
        for hit in &scan.hits {
            if let Some(fingerprint) = known.recognise(&hit.secret) {
                found.add(fingerprint, &entries, &scan, hit);
            }
        }
        (found, series)
    };
    let (found, series) = read(app, owner, look).await?.unwrap_or_default();
    if found.sightings.is_empty() {
        return Ok(series);
    }
    let path = &owner.state.path;
    let kind = owner.kind;
    let number = owner.number;
    change!(app.store, path, [app, path], |tx| {
        let state = State::lock_existing(tx, &path).await?;
        let owner = BlobOwner { state: &state, kind, number };
        // A purge may have cut the secret out meanwhile.
        let is_same = owner.find(tx).await?.is_some_and(|it| it.content_id == seen.content_id);
        let Some(mut report) = Report::of(&app, tx, owner).await?.filter(|_| is_same) else {
            return Ok(());
        };
        for (fingerprint, sighting) in found.sightings {
            report.sightings.entry(fingerprint).or_insert(sighting);
        }
        if (kind, Some(number)) == (OwnerKind::Version, state.head) {
            tally::set_live(tx, &state, report.sightings.len() as i64, Time::now()).await?;
        }
        report.replace(&app, tx, owner).await
    })
    .await?;
    Ok(series)
}
