//! Removing old versions and deleted states, as the policy's `retention` blocks allow.

use std::time::Duration;

use statekeep_api::{GlobQuery, HoldKind, Paging, Removal, RemovalPage, StatePath, Time};
use statekeep_db::{Connection, Single, Transaction, change, columns, from_row, insert, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Keep, Operation};

use crate::app::App;
use crate::clock::Reading;
use crate::event::NewEvent;
use crate::history::versions;
use crate::paging::listed_by_path;
use crate::secrets::tally;
use crate::states::{LockedState, State};
use crate::{instance, paging};

const VERSIONS_PER_COMMIT: i64 = 100;
/// A restore may be for the very thing that retention has removed.
const PAUSE: Duration = Duration::from_secs(7 * 24 * 3600);

listed_by_path!(Removal);

const REMOVALS: &str = "SELECT * FROM (
    SELECT path, first_version AS first, through, due_at FROM removals JOIN states USING (path)) AS due WHERE TRUE";

pub async fn list(
    app: &App,
    actor: &Actor,
    filter: GlobQuery,
    paging: Paging,
) -> Result<RemovalPage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        Ok(paging::within(sql(REMOVALS), glob).with("AND path > ?", after).push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListRemovals, glob, paging, query).await
}

/// Returns how long until the next sweep, while there is any retention.
pub async fn sweep(app: &App) -> Result<Option<Duration>> {
    let restored = sql("SELECT restored_at AS value FROM store");
    let Single::<Option<Time>>(restored_at) = restored.one(&mut app.store.read().await?).await?;
    let mut after = String::new();
    let clock = app.clock.read(&app.store).await?;
    while restored_at.is_none_or(|time| clock.is_older(time, PAUSE)) {
        let next = sql("SELECT * FROM states WHERE path > $1 ORDER BY path LIMIT 200").bind(&after);
        let states: Vec<State> = next.all(&mut app.store.read().await?).await?;
        let Some(last) = states.last() else { break };
        after = last.path.to_string();
        for state in states {
            let mut db = app.store.read().await?;
            let mut has_work = expendable(app, &mut db, &clock, &state).await?
                >= state.first_version
                || scheduled(&mut db, &state.path).await?.is_some();
            drop(db);
            while has_work {
                let _alone = app.purging.lock().await;
                let path = &state.path;
                has_work = change!(app.store, path, [app, clock, path], |tx| step(
                    &app, tx, &clock, &path
                )
                .await)
                .await?;
            }
        }
    }
    let policy = app.policy.get();
    Ok((!policy.retention.is_empty()).then(|| policy.retention_interval()))
}

/// After a restore.
pub async fn pause(tx: &mut Transaction) -> Result<()> {
    sql("DELETE FROM removals").execute(tx).await?;
    instance::note_restore(tx).await
}

struct Announced {
    through: i64,
    announced_at: Time,
    due_at: Time,
}

from_row!(Announced { through, announced_at, due_at });

async fn scheduled(db: &mut Connection, path: &StatePath) -> Result<Option<Announced>> {
    sql("SELECT * FROM removals WHERE path = $1").bind(path).optional(db).await
}

/// The last version that the policy no longer keeps; 0 if there is none.
async fn expendable(app: &App, db: &mut Connection, clock: &Reading, state: &State) -> Result<i64> {
    let (Some(Keep { versions, deleted_for }), Some(head)) =
        (app.policy.get().keep(&state.path), state.head)
    else {
        return Ok(0);
    };
    if state
        .deleted_at
        .zip(deleted_for)
        .is_some_and(|(deleted, time)| clock.is_older(deleted, time))
    {
        return Ok(head);
    }
    let Some((count, time)) = versions else { return Ok(0) };
    // The one that was current when the time began stays too.
    // A newer one with an older time was written while the clock was behind.
    let query = sql("SELECT coalesce(max(version), 0) AS value FROM versions WHERE path = $1 AND stored_at <= $2
        AND version < coalesce((SELECT min(version) FROM versions WHERE path = $1 AND stored_at > $2 AND stored_at < $3), $4)");
    let query = query.bind(&state.path).bind(clock.ago(time)).bind(Time::horizon()).bind(i64::MAX);
    let Single::<i64>(current_then) = query.one(db).await?;
    Ok((current_then - 1).min(head.saturating_sub_unsigned(count)).max(0))
}

/// The oldest version that a run, a hold, a purge or an open plan may still open.
async fn in_use(tx: &mut Transaction, path: &StatePath) -> Result<Option<i64>> {
    let query = sql("SELECT min(version) AS value FROM (
        SELECT CAST(0 AS BIGINT) AS version FROM locks WHERE path = $1 AND ended_at IS NULL
        UNION ALL SELECT 0 FROM holds WHERE path = $1 AND kind <> $2
        UNION ALL SELECT 0 FROM purges WHERE path = $1
        UNION ALL SELECT version FROM plan_reads JOIN plans ON id = plan_id
            WHERE upstream = $1 AND version > 0 AND content_id IS NOT NULL) AS uses");
    query.bind(path).bind(HoldKind::Deleted).one(tx).await.map(|Single(version)| version)
}

/// Returns whether there may be more to do.
async fn step(app: &App, tx: &mut Transaction, clock: &Reading, path: &StatePath) -> Result<bool> {
    let Some(state) = State::lock(tx, path).await? else { return Ok(false) };
    let mut through = expendable(app, tx, clock, &state).await?;
    let removal = scheduled(tx, path).await?;
    // The policy has changed its mind, or the state is back. What is still to go waits anew.
    if removal.as_ref().is_some_and(|removal| {
        !(state.first_version..=through).contains(&removal.through)
            || removal.announced_at.is_ahead()
    }) {
        return cancel(tx, path).await.map(|()| true);
    }
    if through < state.first_version {
        return Ok(false);
    }
    match removal {
        Some(Announced { announced_at, due_at, .. })
            if !clock.is_older(announced_at, due_at.since(announced_at)) =>
        {
            return Ok(false);
        }
        Some(removal) => through = removal.through,
        None if app.policy.get().protects(path) => {
            return schedule(app, tx, &state, through).await.map(|()| false);
        }
        None => {}
    }
    let free = in_use(tx, path).await?.map_or(through, |version| version - 1);
    through = through.min(free).min(state.first_version + VERSIONS_PER_COMMIT - 1);
    if through < state.first_version {
        return Ok(false);
    }
    remove(tx, &state, through).await.map(|()| true)
}

pub async fn cancel(tx: &mut Transaction, path: &StatePath) -> Result<()> {
    sql("DELETE FROM removals WHERE path = $1").bind(path).execute(tx).await.map(drop)
}

fn event(action: &'static str, state: &State, through: i64) -> NewEvent {
    let event = NewEvent::by_server(action).path(&state.path).version(Some(through));
    event.with("first", state.first_version).with("whole_state", state.head == Some(through))
}

async fn schedule(app: &App, tx: &mut Transaction, state: &State, through: i64) -> Result<()> {
    let now = Time::now();
    let due_at = now.plus(app.policy.get().rules(&state.path).delete_delay);
    let row = columns! { path: &state.path, through: through, announced_at: now, due_at: due_at };
    insert("removals", row).execute(tx).await?;
    tx.record(event("retention.schedule", state, through).with("due_at", due_at.to_string()));
    Ok(())
}

/// Scan results stay, so that it is still known who could have read which secret.
async fn remove(tx: &mut Transaction, state: &LockedState, through: i64) -> Result<()> {
    versions::remove(tx, state, through).await?;
    if state.head == Some(through) {
        tally::set_live(tx, state, 0, Time::now()).await?;
    }
    tx.record(event("retention.remove", state, through));
    Ok(())
}
