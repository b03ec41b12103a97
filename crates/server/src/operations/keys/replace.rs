//! Putting a state's key, or its content, under another key.

use statekeep_db::{Transaction, change};
use statekeep_error::{Error, Result};
use statekeep_seal::{OwnerKind, StateKey};

use crate::app::App;
use crate::blobs::{BlobOwner, BlobRef, Sealed};
use crate::history::{quarantine, versions};
use crate::keys::Wrapped;
use crate::states::{LockedState, State};
use crate::{keys, plans};

/// What is damaged is lost already, and must not keep an old key alive.
fn unless_lost<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_damage() => Ok(None),
        other => other.map(Some),
    }
}

/// Points a version, quarantined write or plan at other content, or at its own under another key.
pub async fn set_blob(tx: &mut Transaction, owner: BlobOwner<'_>, blob: BlobRef) -> Result<()> {
    let BlobOwner { state, kind, number } = owner;
    match kind {
        OwnerKind::Version => versions::set_blob(tx, &state.path, number, blob).await,
        OwnerKind::Quarantined => quarantine::set_blob(tx, &state.path, number, blob).await,
        OwnerKind::Plan => plans::set_blob(tx, &state.path, number, blob).await,
    }
}

/// Moves the state's key to the active store key.
pub(super) async fn rewrap_state_key(
    app: &App,
    tx: &mut Transaction,
    state: &LockedState,
) -> Result<()> {
    let key = match unless_lost(state.open_key(app).await)? {
        Some(key) => Wrapped::state_key(&app.keys, &app.store, tx, &key, &state.path).await?,
        None => Wrapped { store_key: keys::active(tx).await?, bytes: state.key.bytes.clone() },
    };
    state.set_key(tx, key).await
}

/// Content keys that are not wrapped again then open nothing.
pub async fn replace_state_key(app: &App, tx: &mut Transaction, state: &LockedState) -> Result<()> {
    let new_key = StateKey::generate()?;
    for owner in [BlobOwner::all(tx, state).await?, BlobOwner::plans(tx, state).await?].concat() {
        let Some(blob) = owner.find(tx).await? else { continue };
        let Some(key) = unless_lost(owner.key(app, &blob).await)? else { continue };
        let wrapped_key = new_key.wrap_content_key(&key, owner.slot())?;
        set_blob(tx, owner, BlobRef { wrapped_key, ..blob }).await?;
    }
    let key = Wrapped::state_key(&app.keys, &app.store, tx, &new_key, &state.path).await?;
    state.set_key(tx, key).await
}

/// Seals the same bytes under a new content key.
pub(super) async fn reseal(app: &App, owner: BlobOwner<'_>) -> Result<()> {
    let Some(seen) = owner.find(&mut app.store.read().await?).await? else { return Ok(()) };
    let Some(content) = unless_lost(owner.open(app, &seen).await)? else { return Ok(()) };
    let sealed = Sealed::unread(owner.content_kind(), content).await?;
    let path = &owner.state.path;
    let kind = owner.kind;
    let number = owner.number;
    change!(app.store, path, [app, path], |tx| {
        let state =
            State::lock(tx, &path).await?.ok_or_else(|| Error::fault("a state has gone"))?;
        let owner = BlobOwner { state: &state, kind, number };
        // Whatever has taken its place meanwhile has a new key too.
        let Some(old) = owner.find(tx).await?.filter(|old| old.content_id == seen.content_id)
        else {
            return Ok(());
        };
        let sealed = sealed.keeping_digest_of(owner.key(&app, &old).await?);
        old.destroy(tx).await?;
        let blob = sealed.insert(&app, tx, owner).await?;
        set_blob(tx, owner, blob).await
    })
    .await
}
