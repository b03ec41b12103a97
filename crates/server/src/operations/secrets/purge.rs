//! Cutting secrets out of history. It is the only thing that alters a stored version.
//!
//! The intent commits first, with a job. Each step after that is its own transaction and safe to
//! repeat, so a crash loses nothing and the job finishes the work.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use statekeep_api::{Code, Purge, Purged, StatePath, Time};
use statekeep_db::{Connection, Single, Transaction, change, columns, insert, jobs, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::entry::Entry;
use statekeep_policy::{Actor, Intent, Operation, Scope};
use statekeep_scan::{Scanner, redact};
use statekeep_seal::OwnerKind;

use crate::app::{App, SNAPSHOTS};
use crate::authorize::perform;
use crate::blobs::{BlobOwner, Sealed};
use crate::event::NewEvent;
use crate::history::{quarantine, versions};
use crate::operations::head;
use crate::operations::keys::replace;
use crate::operations::keys::replace::replace_state_key;
use crate::secrets::inventory::Inventory;
use crate::secrets::known::KnownSecrets;
use crate::secrets::report::Report;
use crate::secrets::{known, read};
use crate::states::{State, check_reason};
use crate::{locks, plans};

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
            return Err(Error::conflict(Code::StillLive, message));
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
    let path = &seen.state.path;
    let seen_head = seen.state.head.unwrap_or(0);
    let ids = seen.ids(&doomed);
    change!(app.store, path, [actor, path], |tx| {
        // A newer version might hold one of the secrets again.
        let state = State::lock_existing(tx, &path).await?;
        head::require_unmoved(&state, Some(seen_head))?;
        if quarantine::last_id(tx, &path).await? != last_write {
            let message = format!("a write to {path} was quarantined meanwhile; nothing was changed, so look and try again");
            return Err(Error::conflict(Code::Moved, message));
        }
        // So might the next write of an apply that is under way.
        if locks::held(tx, &path).await?.is_some_and(|lock| Intent::of(&lock.operation) != Intent::Read) {
            locks::require_none(tx, &state).await?;
        }
        // A plan holds the state and its variables, so none is kept.
        plans::void(tx, &state, "secrets were purged from the path").await?;
        if !plans::stored(tx, &path).await?.is_empty() {
            locks::require_none(tx, &state).await?;
        }
        let row = columns! { path: &path, started_at: Time::now() };
        insert("purges", row).push("ON CONFLICT DO NOTHING").execute(tx).await?;
        // Never before the start, whatever another replica's clock said.
        let now = started(tx, &path).await?.max(Some(Time::now()));
        for fingerprint in &doomed {
            known::mark_for_purge(tx, &path, fingerprint, now).await?;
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
    let mut places = BlobOwner::all(&mut db, &state).await?;
    // Nobody has chosen to cut anything out of a write that was refused after the purge began.
    let later = quarantine::received_after(&mut db, path, latest.unwrap_or(since)).await?;
    places.retain(|owner| owner.kind != OwnerKind::Quarantined || !later.contains(&owner.number));
    drop(db);
    let doomed = Arc::new(KnownSecrets::being_purged(app, path, since).await?);
    let mut rewritten = 0;
    for owner in places
        .into_iter()
        .filter(|owner| (owner.kind, Some(owner.number)) != (OwnerKind::Version, state.head))
    {
        rewritten += i64::from(rewrite(app, owner, &doomed).await?);
    }
    change!(app.store, path, [app, path], |tx| {
        let state = State::lock_existing(tx, &path).await?;
        replace_state_key(&app, tx, &state).await
    })
    .await?;
    // A snapshot keeps SQLite's log from being emptied, and every request would wait with the attempt.
    let no_backup =
        app.snapshots.try_acquire_many(if app.store.is_sqlite() { SNAPSHOTS } else { 0 });
    let no_backup = no_backup.map_err(|_| {
        Error::conflict(
            Code::Busy,
            "a backup is being taken; the purge finishes by itself after it",
        )
    })?;
    app.store.scrub_keys().await?;
    drop(no_backup);
    change!(app.store, path, [path], |tx| {
        State::lock_existing(tx, &path).await?;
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
async fn rewrite(app: &App, owner: BlobOwner<'_>, doomed: &Arc<KnownSecrets>) -> Result<bool> {
    let Some(seen) = owner.find(&mut app.store.read().await?).await? else { return Ok(false) };
    let shared = app.clone();
    let secrets = doomed.clone();
    let cut = move |text: &str, _: &[Entry]| {
        redact::without(&Scanner::new(&shared.catalog), text, &*secrets)
    };
    // What cannot be read stays as it is, and the proof then names it.
    let Ok(Ok(Some(content))) = read(app, owner, cut).await? else { return Ok(false) };
    let sealed = Sealed::new(content.into()).await?;
    let path = &owner.state.path;
    let kind = owner.kind;
    let number = owner.number;
    change!(app.store, path, [app, path, doomed], |tx| {
        let state = State::lock_existing(tx, &path).await?;
        let owner = BlobOwner { state: &state, kind, number };
        let Some(old) = owner.find(tx).await? else { return Ok(false) };
        if old.content_id != seen.content_id {
            return Err(Error::conflict(
                Code::Moved,
                "another purge of this state is under way; run this one again",
            ));
        }
        old.destroy(tx).await?;
        let blob = sealed.insert(&app, tx, owner).await?;
        let (version, quarantine_id) = owner.numbers();
        let event = NewEvent::by_server("secrets.rewrite")
            .path(&path)
            .version(version)
            .with("quarantine_id", quarantine_id);
        tx.record(event.with("digest", version.map(|_| blob.digest.clone())));
        replace::set_blob(tx, owner, blob).await?;
        mark_purged(&app, tx, owner, &doomed).await.map(|()| true)
    })
    .await
}

async fn mark_purged(
    app: &App,
    tx: &mut Transaction,
    owner: BlobOwner<'_>,
    doomed: &KnownSecrets,
) -> Result<()> {
    let now = Time::now();
    if owner.kind == OwnerKind::Version {
        versions::mark_purged(tx, &owner.state.path, owner.number, now).await?;
    }
    let Some(mut report) = Report::of(app, tx, owner).await? else { return Ok(()) };
    for (_, sighting) in
        report.sightings.iter_mut().filter(|(fingerprint, _)| doomed.contains(fingerprint))
    {
        sighting.purged_at.get_or_insert(now);
    }
    report.replace(app, tx, owner).await
}
