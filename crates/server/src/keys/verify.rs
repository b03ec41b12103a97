//! Reopening everything that is stored, a few seconds' worth per request.

use std::time::{Duration, Instant};

use statekeep_api::{CheckPage, Damage, Paging, StateCheck, StatePath};
use statekeep_formats::state::Header;
use statekeep_seal::{ContentHash, Shelf};

use super::content::{Filed, Place};
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::paging;
use crate::policy::{Operation, Scope, perform};
use crate::states::{State, versions};
use crate::store::{Single, sql};

const PAGE_TIME: Duration = Duration::from_secs(5);

/// The cursor is `PATH:N`, where N is the next version of that path to check. `limit` bounds the
/// number of versions on a page.
pub async fn verify(app: &App, actor: &Actor, paging: Paging) -> Result<CheckPage> {
    perform(app, actor, Operation::Verify, Scope::Everywhere, async {
        let _undisturbed = app.purging.lock().await;
        let (path, first) = paging::text_and_number(paging.after.as_deref())?;
        let budget =
            Budget { started: Instant::now(), versions: paging.limit.unwrap_or(usize::MAX).max(1) };
        let page = check_from(app, path.replace('\0', ""), first.max(1), budget).await?;
        let total = |count: fn(&StateCheck) -> i64| page.checks.iter().map(count).sum::<i64>();
        let event = NewEvent::new(actor, Operation::Verify)
            .with("versions", total(|check| check.versions))
            .with("damaged", total(|check| check.damage.len() as i64))
            .with("finished", page.next.is_none());
        audit::record(app, event).await?;
        Ok(page)
    })
    .await
}

struct Budget {
    started: Instant,
    versions: usize,
}

async fn check_from(
    app: &App,
    mut from: String,
    mut first: i64,
    mut budget: Budget,
) -> Result<CheckPage> {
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
        let mut check = StateCheck { path, versions: 0, quarantined: 0, damage: Vec::new() };
        let Some(state) = state else {
            let lost = Error::damaged(&check.path, "its record and key are missing");
            note(&mut check, None, None, Err(lost))?;
            checks.push(check);
            continue;
        };
        for number in first..=state.head.max(logged).unwrap_or(0) {
            if budget.versions == 0 || budget.started.elapsed() > PAGE_TIME {
                checks.push(check);
                return Ok(CheckPage { checks, next: Some(format!("{}:{number}", state.path)) });
            }
            budget.versions -= 1;
            check.versions += 1;
            note(&mut check, Some(number), None, check_version(app, &state, number).await)?;
        }
        check_quarantine(app, &state, &mut check).await?;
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

async fn check_version(app: &App, state: &State, number: i64) -> Result<()> {
    let place = Place { state, shelf: Shelf::Version, number };
    let mut db = app.store.read().await?;
    let Some((version, filed)) = versions::find(&mut db, &state.path, number).await? else {
        return Err(place.damaged("its record is missing"));
    };
    let query = sql("SELECT digest AS value FROM audit_events
                     WHERE path = $1 AND version = $2 AND digest IS NOT NULL");
    let logged: Vec<Single<String>> = query.bind(&state.path).bind(number).all(&mut db).await?;
    drop(db);
    let content = place.open(app, &filed).await?;
    let (header, hash) =
        tokio::task::spawn_blocking(move || (Header::read(&content), ContentHash::of(&content)))
            .await?;
    let unsound =
        |cause| Err(Error::unsound(format!("version {number} of {} {cause}", state.path)));
    if !header
        .is_ok_and(|header| (header.serial, header.lineage) == (version.serial, version.lineage))
    {
        unsound("opens, but its recorded serial or lineage is not that of its content")
    } else if place.key(app, &filed).await?.digest(hash) != filed.digest {
        unsound("opens, but does not match its recorded digest")
    } else if !logged.iter().any(|Single(digest)| *digest == filed.digest) {
        unsound("opens, but no audit event has its digest")
    } else if state.head < Some(number) {
        unsound("opens, but the state's head points to an earlier version")
    } else {
        Ok(())
    }
}

async fn check_quarantine(app: &App, state: &State, check: &mut StateCheck) -> Result<()> {
    let query = sql("SELECT *, id AS value FROM quarantine WHERE path = $1 AND status = 'pending'");
    let pending: Vec<(Filed, Single<i64>)> =
        query.bind(&state.path).all(&mut app.store.read().await?).await?;
    for (filed, Single(number)) in pending {
        check.quarantined += 1;
        let opened = Place { state, shelf: Shelf::Quarantined, number }.open(app, &filed).await;
        note(check, None, Some(number), opened.map(drop))?;
    }
    Ok(())
}
