//! The work of a rotation, a few seconds at a time.

use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use statekeep_api::{Paging, RotationPhase as Phase, StatePath, Time};
use statekeep_db::{Connection, Single, Transaction, change, sql};
use statekeep_error::Result;
use statekeep_seal::OwnerKind;

use super::{Progress, SUBJECT};
use crate::app::App;
use crate::blobs::BlobOwner;
use crate::event::NewEvent;
use crate::operations::keys::replace::{replace_state_key, reseal, rewrap_state_key};
use crate::operations::keys::verify;
use crate::states::State;
use crate::{keys, paging, replicas};

const SLICE: Duration = Duration::from_secs(2);

/// Returns how long until there is more to do, if there is.
pub async fn advance(app: &App) -> Result<Option<Duration>> {
    let latest = Progress::latest(&mut app.store.read().await?).await?;
    let Some(before) = latest.filter(Progress::has_work) else { return Ok(None) };
    let mut after = before.clone();
    match before.rotation.phase {
        Phase::Waiting => wait(app, &mut after).await?,
        Phase::Rewrapping => rewrap(app, &mut after).await?,
        Phase::Reencrypting => reencrypt(app, &mut after).await?,
        Phase::ReadingBack => read_back(app, &mut after).await?,
        Phase::Stalled | Phase::Done => {}
    }
    let pause = Duration::from_secs((after.rotation.phase == Phase::Waiting).into());
    change!(app.store, SUBJECT, [app], |tx| {
        // Another replica or a new request may have been first.
        if serde_json::to_value(Progress::lock(tx).await?)? != serde_json::to_value(&before)? {
            return Ok(());
        }
        match (before.rotation.phase, after.rotation.phase) {
            (Phase::Waiting, Phase::Rewrapping) => activate(&app, tx, &after).await?,
            (_, Phase::Done) => retire(tx, &mut after).await?,
            _ => {}
        }
        after.save(tx).await
    })
    .await?;
    Ok(Some(pause))
}

async fn wait(app: &App, progress: &mut Progress) -> Result<()> {
    let number = progress.rotation.number;
    let behind = replicas::without_key(&mut app.store.read().await?, number).await?;
    if behind.is_empty() {
        app.keys.store.get(&app.store, number).await?;
        progress.enter(Phase::Rewrapping);
    } else {
        let behind = behind.join(", ");
        let key = &progress.rotation.new_key;
        progress.rotation.blocked_by =
            Some(format!("{behind} cannot open key {key} yet; give every replica that key"));
    }
    Ok(())
}

async fn activate(
    app: &App,
    tx: &mut Transaction,
    Progress { rotation, .. }: &Progress,
) -> Result<()> {
    tx.record(NewEvent::by_server("key.activate").with("root_key", rotation.new_key.as_str()));
    keys::activate_store_key(&app.keys, &app.store, tx, rotation.number).await
}

async fn under_older_keys(db: &mut Connection, number: i64) -> Result<Vec<Single<StatePath>>> {
    sql("SELECT path AS value FROM states WHERE store_key < $1 LIMIT 32").bind(number).all(db).await
}

async fn rewrap(app: &App, progress: &mut Progress) -> Result<()> {
    let started = Instant::now();
    while started.elapsed() < SLICE {
        let paths =
            under_older_keys(&mut app.store.read().await?, progress.rotation.number).await?;
        if paths.is_empty() {
            progress.enter(if progress.rotation.reencrypt {
                Phase::Reencrypting
            } else {
                Phase::ReadingBack
            });
            break;
        }
        // Together, so that they share a commit.
        try_join_all(paths.into_iter().map(|Single(path)| {
            change!(app.store, path, [app], |tx| match State::lock(tx, &path).await? {
                Some(state) => rewrap_state_key(&app, tx, &state).await,
                None => Ok(()),
            })
        }))
        .await?;
    }
    Ok(())
}

/// The cursor is `PATH:N`, where N is the next version, or 0 before the state's key is replaced.
async fn reencrypt(app: &App, progress: &mut Progress) -> Result<()> {
    let _alone = app.purging.lock().await;
    let started = Instant::now();
    while started.elapsed() < SLICE {
        let (from, first) = paging::text_and_number(progress.cursor.as_deref())?;
        let next = sql("SELECT * FROM states WHERE path >= $1 ORDER BY path LIMIT 1").bind(from);
        let Some(state) = next.optional::<State>(&mut app.store.read().await?).await? else {
            progress.enter(Phase::ReadingBack);
            break;
        };
        let path = &state.path;
        let number = first.max(state.first_version);
        progress.cursor = Some(if first == 0 {
            // First, so that no new content key is ever wrapped by the one that leaked.
            change!(app.store, path, [app, path], |tx| match State::lock(tx, &path).await? {
                Some(state) => replace_state_key(&app, tx, &state).await,
                None => Ok(()),
            })
            .await?;
            format!("{path}:1")
        } else if state.versions().contains(&number) {
            reseal(app, BlobOwner { state: &state, kind: OwnerKind::Version, number }).await?;
            format!("{path}:{}", number + 1)
        } else {
            let mut db = app.store.read().await?;
            let rest = [
                BlobOwner::quarantined(&mut db, &state).await?,
                BlobOwner::plans(&mut db, &state).await?,
            ];
            drop(db);
            for owner in rest.concat() {
                reseal(app, owner).await?;
            }
            // `!` sorts before every character that a path may hold.
            format!("{path}!:0")
        });
    }
    Ok(())
}

async fn read_back(app: &App, progress: &mut Progress) -> Result<()> {
    app.keys.store.prove(&app.store, progress.rotation.number).await?;
    let page =
        verify::check_page(app, Paging { after: progress.cursor.take(), limit: None }).await?;
    progress.rotation.read_back.add(page.checks);
    progress.cursor = page.next;
    if progress.cursor.is_none() {
        let may_end = progress.rotation.read_back.damaged == 0 || progress.rotation.despite_damage;
        progress.enter(if may_end { Phase::Done } else { Phase::Stalled });
    }
    Ok(())
}

async fn retire(tx: &mut Transaction, progress: &mut Progress) -> Result<()> {
    // A replica may have made a state just as the new key became active.
    if !under_older_keys(tx, progress.rotation.number).await?.is_empty() {
        progress.enter(Phase::Rewrapping);
        return Ok(());
    }
    let rotation = &mut progress.rotation;
    rotation.finished_at = Some(Time::now());
    keys::remove_store_keys_before(tx, rotation.number).await?;
    tx.record(
        NewEvent::by_server("key.retire")
            .with("old_key", rotation.old_key.as_str())
            .with("versions", rotation.read_back.versions)
            .with("damaged", rotation.read_back.damaged),
    );
    Ok(())
}
