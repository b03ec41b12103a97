//! Cutting secrets out of history. It is the only thing that alters a stored version.
//!
//! The intent commits first, with a job. Each step after that is its own transaction and safe to
//! repeat, so a crash loses nothing and the job finishes the work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use statekeep_api::{Purge, Purged, StatePath, Time};
use statekeep_formats::entry::Entry;
use statekeep_scan::{Scanner, redact};
use statekeep_seal::Shelf;

use super::inventory::Inventory;
use super::known::Known;
use super::read;
use super::report::Report;
use crate::app::{App, SNAPSHOTS};
use crate::audit::NewEvent;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::keys::content::{Place, Sealed};
use crate::keys::replace::replace_state_key;
use crate::policy::{Operation, Scope, perform};
use crate::states::holds::Intent;
use crate::states::quarantine;
use crate::states::{State, check_reason, head};
use crate::store::{Connection, Single, Transaction, change, columns, insert, sql};
use crate::{jobs, locks, plans};

pub async fn purge(
    app: &App,
    actor: &Actor,
    Purge { selection, reason, dry_run }: Purge,
) -> Result<Purged> {
    let path = &selection.path;
    perform(app, actor, Operation::Purge, Scope::Path(path), async {
        check_reason(&reason)?;
        let writes = quarantine::last_id(&mut app.store.read().await?, path).await?;
        let inventory = Inventory::take(app, path).await?;
        let live = inventory.live(app).await?;
        let mut doomed = inventory.select(&selection, &live)?;
        // A refused write may hold the only copy of a secret that is in use.
        let mut kept = BTreeSet::new();
        if selection.retired {
            kept = &inventory.quarantined(app).await? & &doomed;
            doomed = &doomed - &kept;
        }
        if let Some(id) = inventory.ids(doomed.intersection(&live)).first() {
            let message = format!(
                "secret {id} is still in the current version of {path}; evict or rotate it first"
            );
            return Err(Error::conflict("still_live", message));
        }
        let secrets = inventory.describe(|fingerprint, _| doomed.contains(fingerprint));
        let mut rewritten = 0;
        if !dry_run && !doomed.is_empty() {
            let _alone = app.purging.lock().await;
            begin(app, actor, (&inventory, writes), doomed, reason).await?;
            rewritten = finish(app, path).await?;
        }
        let kept = inventory.describe(|fingerprint, _| kept.contains(fingerprint));
        Ok(Purged { path: path.clone(), secrets, kept, rewritten, unscanned: inventory.unscanned })
    })
    .await
}

/// `seen` and `last_write` are the path's secrets and its latest quarantined write when `doomed` was chosen.
async fn begin(
    app: &App,
    actor: &Actor,
    (seen, last_write): (&Inventory, i64),
    doomed: BTreeSet<String>,
    reason: String,
) -> Result<()> {
    let (path, seen_head, ids) =
        (&seen.state.path, seen.state.head.unwrap_or(0), seen.ids(&doomed));
    change!(app.store, path, [actor, path], |tx| {
        // A newer version might hold one of the secrets again.
        head::require_unmoved(&lock(tx, &path).await?, Some(seen_head))?;
        if quarantine::last_id(tx, &path).await? != last_write {
            let message = format!("a write to {path} was quarantined meanwhile; nothing was changed, so look and try again");
            return Err(Error::conflict("moved", message));
        }
        // So might the next write of an apply that is under way.
        if locks::held(tx, &path).await?.is_some_and(|lock| Intent::of(&lock.operation) != Intent::Read) {
            locks::require_none(tx, &path).await?;
        }
        // A plan holds the state and its variables, so none is kept.
        plans::void(tx, &path, "secrets were purged from the path").await?;
        if !plans::stored(tx, &path).await?.is_empty() {
            locks::require_none(tx, &path).await?;
        }
        let row = columns! { path: &path, started_at: Time::now() };
        insert("purges", row).push("ON CONFLICT DO NOTHING").execute(tx).await?;
        // Never before the start, whatever another replica's clock said.
        let now = started(tx, &path).await?.max(Some(Time::now()));
        for fingerprint in &doomed {
            let mark =
                sql("UPDATE secrets SET purged_at = $1 WHERE path = $2 AND fingerprint = $3");
            mark.bind(now).bind(&path).bind(fingerprint).execute(tx).await?;
        }
        jobs::enqueue(tx, jobs::PURGE, path.as_str(), Duration::from_secs(3)).await?;

        tx.record(
            NewEvent::new(&actor, Operation::Purge)
                .path(&path)
                .with("secrets", ids)
                .with("reason", reason),
        );
        Ok(())
    })
    .await
}

async fn lock(tx: &mut Transaction, path: &StatePath) -> Result<State> {
    State::lock(tx, path).await?.ok_or_else(|| State::absent(path))
}

/// When the purge that is under way began.
pub(super) async fn started(db: &mut Connection, path: &StatePath) -> Result<Option<Time>> {
    let query = sql("SELECT started_at AS value FROM purges WHERE path = $1").bind(path);
    Ok(query.optional(db).await?.map(|Single(time)| time))
}

pub async fn resume(app: &App, path: &StatePath) -> Result<i64> {
    let _alone = app.purging.lock().await;
    finish(app, path).await
}

/// Returns how many versions and writes it changed.
async fn finish(app: &App, path: &StatePath) -> Result<i64> {
    let mut db = app.store.read().await?;
    let Some(since) = started(&mut db, path).await? else { return Ok(0) };
    let latest = latest_mark(&mut db, path).await?;
    let state = State::require(&mut db, path).await?;
    let mut places = Place::all(&mut db, &state).await?;
    // Nobody has chosen to cut anything out of a write that was refused after the purge began.
    let later = quarantine::received_after(&mut db, path, latest.unwrap_or(since)).await?;
    places.retain(|place| place.shelf != Shelf::Quarantined || !later.contains(&place.number));
    drop(db);
    let (doomed, mut rewritten) = (Arc::new(Known::being_purged(app, path, since).await?), 0);
    for place in places
        .into_iter()
        .filter(|place| (place.shelf, Some(place.number)) != (Shelf::Version, state.head))
    {
        rewritten += i64::from(rewrite(app, place, &doomed).await?);
    }
    change!(app.store, path, [app, path], |tx| {
        let state = lock(tx, &path).await?;
        replace_state_key(&app, tx, &state).await
    })
    .await?;
    // A snapshot keeps SQLite's log from being emptied, and every request would wait with the attempt.
    let no_backup =
        app.snapshots.try_acquire_many(if app.store.is_sqlite() { SNAPSHOTS } else { 0 });
    let no_backup = no_backup.map_err(|_| {
        Error::conflict("busy", "a backup is being taken; the purge finishes by itself after it")
    })?;
    app.store.scrub_keys().await?;
    drop(no_backup);
    change!(app.store, path, [path], |tx| {
        lock(tx, &path).await?;
        // Another replica may have added secrets meanwhile; its own run then ends the purge.
        if latest_mark(tx, &path).await? == latest
            && sql("DELETE FROM purges WHERE path = $1").bind(&path).execute(tx).await? > 0
        {
            tx.record(NewEvent::by_server("secrets.purged").path(&path));
        }
        Ok(rewritten)
    })
    .await
}

async fn latest_mark(db: &mut Connection, path: &StatePath) -> Result<Option<Time>> {
    let query = sql("SELECT max(purged_at) AS value FROM secrets WHERE path = $1").bind(path);
    query.one(db).await.map(|Single(time)| time)
}

/// Returns whether the content held any of the secrets.
async fn rewrite(app: &App, place: Place<'_>, doomed: &Arc<Known>) -> Result<bool> {
    let Some(seen) = place.find(&mut app.store.read().await?).await? else { return Ok(false) };
    let (shared, secrets) = (app.clone(), doomed.clone());
    let cut = move |text: &str, _: &[Entry]| {
        redact::without(&Scanner::new(&shared.catalog), text, &*secrets)
    };
    // What cannot be read stays as it is, and the proof then names it.
    let Ok(Ok(Some(content))) = read(app, place, cut).await? else { return Ok(false) };
    let sealed = Sealed::new(content.into()).await?;
    let (path, shelf, number) = (&place.state.path, place.shelf, place.number);
    change!(app.store, path, [app, path, doomed], |tx| {
        let state = lock(tx, &path).await?;
        let place = Place { state: &state, shelf, number };
        let Some(old) = place.find(tx).await? else { return Ok(false) };
        if old.content_id != seen.content_id {
            return Err(Error::conflict(
                "moved",
                "another purge of this state is under way; run this one again",
            ));
        }
        old.destroy(tx).await?;
        let filed = sealed.file(&app, tx, place).await?;
        let (version, quarantine_id) = place.numbers();
        let event = NewEvent::by_server("secrets.rewrite")
            .path(&path)
            .version(version)
            .with("quarantine_id", quarantine_id);
        tx.record(event.with("digest", version.map(|_| filed.digest.clone())));
        place.update(tx, filed).await?;
        mark_purged(&app, tx, place, &doomed).await.map(|()| true)
    })
    .await
}

async fn mark_purged(
    app: &App,
    tx: &mut Transaction,
    place: Place<'_>,
    doomed: &Known,
) -> Result<()> {
    let now = Time::now();
    let mark = sql("UPDATE versions SET purged_at = $1 WHERE path = $2 AND version = $3");
    mark.bind(now).bind(&place.state.path).bind(place.numbers().0).execute(tx).await?;
    let Some(mut report) = Report::of(app, tx, place).await? else { return Ok(()) };
    for (_, sighting) in
        report.sightings.iter_mut().filter(|(fingerprint, _)| doomed.contains(fingerprint))
    {
        sighting.purged_at.get_or_insert(now);
    }
    report.replace(app, tx, place).await
}
