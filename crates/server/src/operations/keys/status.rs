//! What depends on which root key.

use statekeep_api::{KeyStatus, RootKeyUse, Rotation};
use statekeep_db::{Connection, from_row, jobs, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use super::rotation::Progress;
use crate::app::App;
use crate::authorize::perform;
use crate::backups;
use crate::keys::StoredKey;

#[derive(Default)]
struct Dependents {
    states: i64,
    versions: i64,
    quarantined: i64,
    plans: i64,
}

from_row!(Dependents { states, versions, quarantined, plans });

const DEPENDENTS: &str = "WITH paths AS (SELECT path FROM states WHERE store_key = $1) SELECT
    (SELECT count(*) FROM paths) AS states,
    (SELECT count(*) FROM versions JOIN paths USING (path)) AS versions,
    (SELECT count(*) FROM quarantine JOIN paths USING (path) WHERE status = 'pending') AS quarantined,
    (SELECT count(*) FROM plans JOIN paths USING (path) WHERE content_id IS NOT NULL) AS plans";

fn use_of<'a>(keys: &'a mut Vec<RootKeyUse>, id: &str) -> &'a mut RootKeyUse {
    let index = keys.iter().position(|key| key.id == id).unwrap_or(keys.len());
    if index == keys.len() {
        keys.push(RootKeyUse { id: id.into(), ..RootKeyUse::default() });
    }
    &mut keys[index]
}

pub async fn status(app: &App, actor: &Actor) -> Result<KeyStatus> {
    describe(app, actor, true).await
}

/// Counting takes time with the size of the store.
pub async fn without_counts(app: &App, actor: &Actor) -> Result<KeyStatus> {
    describe(app, actor, false).await
}

async fn describe(app: &App, actor: &Actor, with_counts: bool) -> Result<KeyStatus> {
    perform(app, actor, Operation::KeyStatus, Scope::Everywhere, async {
        let mut db = app.store.read().await?;
        let rotation = latest_rotation(&mut db).await?;
        let mut stored = StoredKey::all(&mut db).await?;
        stored.retain(|key| key.is_active);
        let mut keys = Vec::new();
        for (index, key) in stored.iter().enumerate() {
            let found = match with_counts {
                true => sql(DEPENDENTS).bind(key.number).one(&mut db).await?,
                false => Dependents::default(),
            };
            let key = use_of(&mut keys, &key.wrapped.root_key);
            key.current |= index == 0;
            key.needed = true;
            key.states += found.states;
            key.versions += found.versions;
            key.quarantined += found.quarantined;
            key.plans += found.plans;
        }
        for backup in [backups::unconfirmed(&mut db).await?, backups::kept(&mut db).await?].concat()
        {
            for id in &backup.root_keys {
                use_of(&mut keys, id).backups.push(backup.clone());
            }
        }
        drop(db);
        let cache = &app.keys.store;
        let is_current = match stored.first() {
            Some(active) => cache.roots.is_current(&active.wrapped).await,
            None => Ok(false),
        };
        Ok(KeyStatus {
            configured: cache.roots.place(),
            is_in_use: is_current == Ok(true),
            unusable: is_current.err(),
            cache_seconds: cache.lifetime.as_secs(),
            keys,
            rotation,
        })
    })
    .await
}

/// Cheap enough to poll.
pub async fn rotation(app: &App, actor: &Actor) -> Result<Option<Rotation>> {
    let latest = async { latest_rotation(&mut app.store.read().await?).await };
    perform(app, actor, Operation::KeyStatus, Scope::Everywhere, latest).await
}

async fn latest_rotation(db: &mut Connection) -> Result<Option<Rotation>> {
    let Some(mut latest) = Progress::latest(db).await? else { return Ok(None) };
    if latest.has_work() && latest.rotation.blocked_by.is_none() {
        latest.rotation.blocked_by = jobs::last_error(db, jobs::ROTATE).await?;
    }
    Ok(Some(latest.rotation))
}
