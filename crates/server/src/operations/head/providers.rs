//! The allow-list, for a write that comes with no plan.

use std::collections::BTreeSet;

use bytes::Bytes;
use statekeep_api::{Code, StatePath};
use statekeep_error::{Error, Result};
use statekeep_formats::state::Snapshot;

use crate::app::App;
use crate::history::versions;
use crate::states::State;

/// A client installs and runs whatever provider a state names. Those that the stored state has
/// already are let through, or no emergency could be mended without removing them first.
pub async fn refusal(app: &App, path: &StatePath, write: Bytes) -> Result<Option<Error>> {
    let rules = app.policy.get().rules(path);
    if !rules.limits_providers() {
        return Ok(None);
    }
    let state = State::find(&mut app.store.read().await?, path).await?;
    let stored = match state.as_ref().and_then(|state| Some((state, state.current()?))) {
        Some((state, number)) => match versions::open(app, state, number).await {
            Err(error) if error.is_damage() => Bytes::new(),
            other => other?,
        },
        None => Bytes::new(),
    };
    let is_allowed = move || {
        let known: BTreeSet<String> =
            Snapshot::read(&stored).map(|it| it.providers).unwrap_or_default();
        Snapshot::read(&write)
            .is_ok_and(|it| it.providers.difference(&known).all(|new| rules.allows_source(new)))
    };
    let message = "the write names a provider that is not on this path's allow-list, or cannot be read to tell";
    Ok((!tokio::task::spawn_blocking(is_allowed).await?)
        .then(|| Error::conflict(Code::ProviderNotAllowed, message)))
}
