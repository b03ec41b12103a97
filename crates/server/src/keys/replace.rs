//! Putting a state's key, or its content, under another key.

use statekeep_api::StatePath;
use statekeep_seal::StateKey;

use super::Wrapped;
use super::content::{Filed, Place, Sealed};
use crate::app::App;
use crate::error::{Error, Result};
use crate::states::State;
use crate::store::{Transaction, change, sql};

/// What is damaged is lost already, and must not keep an old key alive.
fn unless_lost<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => Ok(None),
        other => other.map(Some),
    }
}

async fn set_key(tx: &mut Transaction, path: &StatePath, key: Wrapped) -> Result<()> {
    let update = sql("UPDATE states SET store_key = $1, wrapped_key = $2 WHERE path = $3");
    update.bind(key.store_key).bind(key.bytes).bind(path).execute(tx).await.map(drop)
}

/// Moves the state's key to the active store key. `state` must be locked.
pub(super) async fn rewrap_state_key(app: &App, tx: &mut Transaction, state: State) -> Result<()> {
    let key = match unless_lost(state.open_key(app).await)? {
        Some(key) => Wrapped::state_key(app, tx, &key, &state.path).await?,
        None => Wrapped { store_key: super::active(tx).await?, ..state.key },
    };
    set_key(tx, &state.path, key).await
}

/// Content keys that are not wrapped again then open nothing. `state` must be locked.
pub async fn replace_state_key(app: &App, tx: &mut Transaction, state: &State) -> Result<()> {
    let new_key = StateKey::generate()?;
    for place in [Place::all(tx, state).await?, Place::plans(tx, state).await?].concat() {
        let Some(filed) = place.find(tx).await? else { continue };
        let Some(key) = unless_lost(place.key(app, &filed).await)? else { continue };
        let wrapped_key = new_key.wrap_content_key(&key, place.slot())?;
        place.update(tx, Filed { wrapped_key, ..filed }).await?;
    }
    let key = Wrapped::state_key(app, tx, &new_key, &state.path).await?;
    set_key(tx, &state.path, key).await
}

/// Seals the same bytes under a new content key.
pub(super) async fn reseal(app: &App, place: Place<'_>) -> Result<()> {
    let Some(seen) = place.find(&mut app.store.read().await?).await? else { return Ok(()) };
    let Some(content) = unless_lost(place.open(app, &seen).await)? else { return Ok(()) };
    let sealed = Sealed::unread(place.kind(), content).await?;
    let (path, shelf, number) = (&place.state.path, place.shelf, place.number);
    change!(app.store, path, [app, path], |tx| {
        let state =
            State::lock(tx, &path).await?.ok_or_else(|| Error::fault("a state has gone"))?;
        let place = Place { state: &state, shelf, number };
        // Whatever has taken its place meanwhile has a new key too.
        let Some(old) = place.find(tx).await?.filter(|old| old.content_id == seen.content_id)
        else {
            return Ok(());
        };
        let sealed = sealed.keeping_digest_of(place.key(&app, &old).await?);
        old.destroy(tx).await?;
        let filed = sealed.file(&app, tx, place).await?;
        place.update(tx, filed).await
    })
    .await
}
