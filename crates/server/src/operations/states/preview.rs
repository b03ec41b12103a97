//! What a restore, accept or recovery would make the state forget.

use bytes::Bytes;
use statekeep_api::{ForgottenObject, Preview, StatePath};
use statekeep_error::Result;
use statekeep_formats::hcl::quote;
use statekeep_formats::state;
use statekeep_formats::state::{Forgotten, Header};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_scan::redact::PLACEHOLDER;
use tokio::task::spawn_blocking;

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::not_a_state;
use crate::blobs::upload::Upload;
use crate::event::NewEvent;
use crate::history::{quarantine, versions};
use crate::secrets::Masking;
use crate::states::State;

pub async fn of_version(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    number: i64,
) -> Result<Preview> {
    preview(app, actor, path, Operation::Preview, async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        versions::open(app, &state, number).await
    })
    .await
}

pub async fn of_quarantined(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    id: i64,
) -> Result<Preview> {
    preview(app, actor, path, Operation::Preview, async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        quarantine::open(app, &state, id).await
    })
    .await
}

pub async fn of_upload(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    upload: impl Future<Output = Result<Upload>>,
) -> Result<Preview> {
    preview(app, actor, path, Operation::Recover, async {
        let content = upload.await?.checked().await?;
        spawn_blocking(move || Header::read(&content).map(|_| content).map_err(not_a_state)).await?
    })
    .await
}

async fn preview(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    operation: Operation,
    next: impl Future<Output = Result<Bytes>>,
) -> Result<Preview> {
    perform(app, actor, operation, Scope::Path(path), async {
        let next = next.await?;
        let purged = std::str::from_utf8(&next).is_ok_and(|text| text.contains(PLACEHOLDER));
        let state = State::find(&mut app.store.read().await?, path).await?;
        let number = state.as_ref().and_then(State::current);
        let forgotten = match state.as_ref().zip(number) {
            None => Some(Vec::new()),
            Some((state, number)) => match versions::open(app, state, number).await {
                Ok(current) => {
                    let masking = Masking::of(app, path).await?;
                    spawn_blocking(move || forgotten(&masking, &current, &next)).await?
                }
                // A damaged head is a good reason to restore.
                Err(error) if error.is_damage() => None,
                Err(error) => return Err(error),
            },
        };
        app.store
            .record(NewEvent::new(actor, Operation::Preview).path(path).version(number))
            .await?;
        Ok(Preview {
            current_version: state.and_then(|state| state.head).unwrap_or(0),
            forgotten,
            purged,
        })
    })
    .await
}

fn forgotten(masking: &Masking, current: &[u8], next: &[u8]) -> Option<Vec<ForgottenObject>> {
    let entries = |content| state::entries(std::str::from_utf8(content).ok()?).ok();
    let current = entries(current)?;
    let next = entries(next)?;
    let masker = masking.masker(&[&current, &next]);
    let describe = |Forgotten { address, id, address_taken }| {
        let address = masker.name(&address);
        let id = id.and_then(|id| masker.id(&id));
        let blank =
            || "\"\" # fill in: the state has no id for it, or one that may be a secret".into();
        let import_block = format!(
            "import {{\n  to = {address}\n  id = {}\n}}\n",
            id.as_deref().map_or_else(blank, quote)
        );
        ForgottenObject { address, id, address_taken, import_block }
    };
    Some(state::forgotten(&current, &next).ok()?.into_iter().map(describe).collect())
}
