//! Moving to a new store key, under the configured root key.
//!
//! The request only commits the intent. A job does the work in steps that are safe to repeat, and
//! both keys open their share until the last one.

mod steps;

use serde::{Deserialize, Serialize};
use statekeep_api::{Code, Reopened, Rotate, Rotation, RotationPhase, Time};
use statekeep_db::{Connection, Single, Transaction, change, columns, insert, jobs, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};

pub use self::steps::advance;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::keys;
use crate::keys::StoredKey;

/// The subject of every change to keys. `:` is in no path.
const SUBJECT: &str = "server:keys";

#[derive(Clone, Serialize, Deserialize)]
pub struct Progress {
    pub rotation: Rotation,
    /// Where the phase goes on.
    cursor: Option<String>,
}

impl Progress {
    pub async fn latest(db: &mut Connection) -> Result<Option<Self>> {
        let query = sql("SELECT progress AS value FROM rotations ORDER BY number DESC LIMIT 1");
        let json: Option<Single<String>> = query.optional(db).await?;
        Ok(json.map(|Single(json)| serde_json::from_str(&json)).transpose()?)
    }

    /// The latest, which no other transaction can change until this one ends.
    async fn lock(tx: &mut Transaction) -> Result<Option<Self>> {
        sql("SELECT id AS value FROM store").for_update(tx).one::<Single<String>>(tx).await?;
        Self::latest(tx).await
    }

    pub fn has_work(&self) -> bool {
        !matches!(self.rotation.phase, RotationPhase::Stalled | RotationPhase::Done)
    }

    /// Past the point at which another can take its place.
    fn is_committed(&self) -> bool {
        !matches!(self.rotation.phase, RotationPhase::Waiting | RotationPhase::Done)
    }

    fn enter(&mut self, phase: RotationPhase) {
        (self.rotation.phase, self.rotation.blocked_by, self.cursor) = (phase, None, None);
        if phase == RotationPhase::Rewrapping {
            self.rotation.read_back = Reopened::default();
        }
    }

    async fn save(&self, tx: &mut Transaction) -> Result<()> {
        let row = columns! { number: self.rotation.number, progress: serde_json::to_string(self)? };
        let replace = "ON CONFLICT (number) DO UPDATE SET progress = excluded.progress";
        insert("rotations", row).push(replace).execute(tx).await.map(drop)
    }
}

/// Starts a rotation, or takes up the one that is under way.
pub async fn rotate(app: &App, actor: &Actor, request: Rotate) -> Result<Rotation> {
    perform(app, actor, Operation::RotateKey, Scope::Everywhere, async {
        let latest = Progress::latest(&mut app.store.read().await?).await?;
        let new_key = match latest.is_some_and(|latest| latest.is_committed()) {
            true => None,
            false => Some(new_store_key(app).await?),
        };
        let rotation = change!(app.store, SUBJECT, [actor], |tx| {
            let progress = match (Progress::lock(tx).await?.filter(Progress::is_committed), new_key)
            {
                (Some(under_way), _) => resumed(under_way, &request),
                (None, Some(key)) => begin(tx, &actor, key, &request).await?,
                (None, None) => {
                    return Err(Error::conflict(
                        Code::Moved,
                        "a rotation has just ended; see `statekeep key status`",
                    ));
                }
            };
            progress.save(tx).await?;

            let rotation = progress.rotation;
            tx.record(
                NewEvent::new(&actor, Operation::RotateKey)
                    .with("old_key", rotation.old_key.as_str())
                    .with("new_key", rotation.new_key.as_str())
                    .with("reencrypt", rotation.reencrypt)
                    .with("despite_damage", rotation.despite_damage),
            );
            Ok(rotation)
        })
        .await?;
        jobs::hasten(&app.store, jobs::ROTATE).await.map(|()| rotation)
    })
    .await
}

async fn new_store_key(app: &App) -> Result<statekeep_seal::provider::RootWrapped> {
    let unusable =
        |cause: String| Error::conflict(Code::KeyUnusable, format!("{cause}; nothing was changed"));
    if let Some(file) = &app.own_key_file {
        file.renew()
            .map_err(|cause| unusable(format!("cannot replace {}: {cause}", file.0.display())))?;
    }
    app.keys.store.roots.new_store_key().await.map_err(|cause| unusable(cause.to_string()))
}

fn resumed(mut progress: Progress, request: &Rotate) -> Progress {
    if !progress.has_work() || request.reencrypt && !progress.rotation.reencrypt {
        progress.enter(RotationPhase::Rewrapping);
    }
    progress.rotation.reencrypt |= request.reencrypt;
    progress.rotation.despite_damage = request.despite_damage;
    progress
}

async fn begin(
    tx: &mut Transaction,
    actor: &Actor,
    key: statekeep_seal::provider::RootWrapped,
    request: &Rotate,
) -> Result<Progress> {
    let stored = StoredKey::all(tx).await?;
    let (Some(newest), Some(active)) = (stored.first(), stored.iter().find(|key| key.is_active))
    else {
        return Err(Error::unsound("the database has no store key".into()));
    };
    let rotation = Rotation {
        number: newest.number + 1,
        phase: RotationPhase::Waiting,
        old_key: active.wrapped.root_key.clone(),
        new_key: key.root_key.clone(),
        reencrypt: request.reencrypt,
        despite_damage: request.despite_damage,
        started_by: actor.name.clone(),
        started_at: Time::now(),
        finished_at: None,
        read_back: Reopened::default(),
        blocked_by: None,
    };
    abandon_waiting(tx).await?;
    keys::add_store_key(tx, rotation.number, key, None).await?;
    Ok(Progress { rotation, cursor: None })
}

/// Nothing is under a store key that is not active yet, so it can simply go.
pub async fn abandon_waiting(tx: &mut Transaction) -> Result<()> {
    sql("DELETE FROM rotations WHERE number IN (SELECT number FROM store_keys WHERE activated_at IS NULL)").execute(tx).await?;
    keys::remove_inactive_store_keys(tx).await
}
