//! Reopening everything that is stored, a few seconds' worth per request.

use std::time::{Duration, Instant};

use statekeep_api::{CheckPage, Damage, Paging, StateCheck, StatePath};
use statekeep_db::{Single, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::state::Header;
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::{ContentHash, OwnerKind};

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::BlobOwner;
use crate::event::NewEvent;
use crate::history::versions;
use crate::paging;
use crate::states::State;

const PAGE_TIME: Duration = Duration::from_secs(5);

/// The cursor is `PATH:N`, where N is the next version of that path to check. `limit` bounds the
/// number of versions on a page.
pub async fn verify(app: &App, actor: &Actor, paging: Paging) -> Result<CheckPage> {
    perform(app, actor, Operation::Verify, Scope::Everywhere, async {
        let page = check_page(app, paging).await?;
        let total = |count: fn(&StateCheck) -> i64| page.checks.iter().map(count).sum::<i64>();
        let event = NewEvent::new(actor, Operation::Verify)
            .with("versions", total(|check| check.versions))
            .with("damaged", total(|check| check.damage.len() as i64))
            .with("finished", page.next.is_none());
        app.store.record(event).await?;
        Ok(page)
    })
    .await
}

pub async fn check_page(app: &App, paging: Paging) -> Result<CheckPage> {
    let _undisturbed = app.purging.lock().await;
    let (from, mut first) = paging::text_and_number(paging.after.as_deref())?;
    let mut from = from.replace('\0', "");
    let started = Instant::now();
    let mut budget = paging.limit.unwrap_or(usize::MAX).max(1);
    let mut checks = Vec::new();
    loop {
        // The log knows of states and versions whose own rows may be lost.
        let mut db = app.store.read().await?;
        let next = sql("SELECT min(path) AS value FROM (
            SELECT min(path) AS path FROM states WHERE path >= $1 UNION ALL
            SELECT min(path) FROM audit_events WHERE path >= $1 AND digest IS NOT NULL
        ) AS firsts");
        let Single::<Option<StatePath>>(Some(path)) = next.bind(&from).one(&mut db).await? else {
            return Ok(CheckPage { checks, next: None });
        };
        let latest = sql(
            "SELECT max(version) AS value FROM audit_events WHERE path = $1 AND digest IS NOT NULL",
        );
        let Single::<Option<i64>>(logged) = latest.bind(&path).one(&mut db).await?;
        let state = State::find(&mut db, &path).await?;
        drop(db);
        // `!` sorts before every character that a path may hold.
        from = format!("{path}!");
        let first = std::mem::replace(&mut first, 1);
        let mut check =
            StateCheck { path, versions: 0, quarantined: 0, plans: 0, damage: Vec::new() };
        let Some(state) = state else {
            let lost = Error::damaged(&check.path, "its record and key are missing");
            note(&mut check, None, None, Err(lost))?;
            checks.push(check);
            continue;
        };
        if first <= state.first_version {
            note(&mut check, None, None, check_removals(app, &state).await)?;
        }
        for number in first.max(state.first_version)..=state.head.max(logged).unwrap_or(0) {
            if budget == 0 || started.elapsed() > PAGE_TIME {
                checks.push(check);
                return Ok(CheckPage { checks, next: Some(format!("{}:{number}", state.path)) });
            }
            budget -= 1;
            check.versions += 1;
            note(&mut check, Some(number), None, check_steadily(app, &state, number).await)?;
        }
        check_unversioned(app, &state, &mut check).await?;
        checks.push(check);
    }
}

fn note(
    check: &mut StateCheck,
    version: Option<i64>,
    quarantine_id: Option<i64>,
    result: Result<()>,
) -> Result<()> {
    match result {
        Err(error) if error.is_damage() => {
            let path = check.path.clone();
            check.damage.push(Damage { path, version, quarantine_id, cause: error.message });
            Ok(())
        }
        other => other,
    }
}

/// Versions may be missing only as far as the log says that retention removed them.
async fn check_removals(app: &App, state: &State) -> Result<()> {
    let last = state.first_version - 1;
    if last == 0 {
        return Ok(());
    }
    let logged = sql(
        "SELECT seq AS value FROM audit_events WHERE path = $1 AND version = $2 AND action = 'retention.remove'",
    );
    match logged
        .bind(&state.path)
        .bind(last)
        .optional::<Single<i64>>(&mut app.store.read().await?)
        .await?
    {
        Some(_) => Ok(()),
        None => Err(Error::unsound(format!(
            "versions up to {last} of {} are gone, and no audit event says so",
            state.path
        ))),
    }
}

/// Another replica may rewrite or remove a version between the reads of one check.
async fn check_steadily(app: &App, state: &State, number: i64) -> Result<()> {
    if check_version(app, state, number).await.is_ok() {
        return Ok(());
    }
    let state = State::require(&mut app.store.read().await?, &state.path).await?;
    if number < state.first_version { Ok(()) } else { check_version(app, &state, number).await }
}

async fn check_version(app: &App, state: &State, number: i64) -> Result<()> {
    let owner = BlobOwner { state, kind: OwnerKind::Version, number };
    let mut db = app.store.read().await?;
    let Some((version, blob)) = versions::find(&mut db, &state.path, number).await? else {
        return Err(owner.damaged("its record is missing"));
    };
    let query = sql("SELECT digest AS value FROM audit_events
                     WHERE path = $1 AND version = $2 AND digest IS NOT NULL");
    let logged: Vec<Single<String>> = query.bind(&state.path).bind(number).all(&mut db).await?;
    drop(db);
    let content = owner.open(app, &blob).await?;
    let (header, hash) =
        tokio::task::spawn_blocking(move || (Header::read(&content), ContentHash::of(&content)))
            .await?;
    let unsound =
        |cause| Err(Error::unsound(format!("version {number} of {} {cause}", state.path)));
    if !header
        .is_ok_and(|header| (header.serial, header.lineage) == (version.serial, version.lineage))
    {
        unsound("opens, but its recorded serial or lineage is not that of its content")
    } else if owner.key(app, &blob).await?.digest(hash) != blob.digest {
        unsound("opens, but does not match its recorded digest")
    } else if !logged.iter().any(|Single(digest)| *digest == blob.digest) {
        unsound("opens, but no audit event has its digest")
    } else if state.head < Some(number) {
        unsound("opens, but the state's head points to an earlier version")
    } else {
        Ok(())
    }
}

async fn check_unversioned(app: &App, state: &State, check: &mut StateCheck) -> Result<()> {
    let mut db = app.store.read().await?;
    let places =
        [BlobOwner::quarantined(&mut db, state).await?, BlobOwner::plans(&mut db, state).await?];
    drop(db);
    for owner in places.concat() {
        let Some(blob) = owner.find(&mut app.store.read().await?).await? else { continue };
        let opened = owner.open(app, &blob).await.map(drop);
        if owner.find(&mut app.store.read().await?).await?.is_some() {
            *if owner.kind == OwnerKind::Plan {
                &mut check.plans
            } else {
                &mut check.quarantined
            } += 1;
            note(check, None, owner.numbers().1, opened)?;
        }
    }
    Ok(())
}
