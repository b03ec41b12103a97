//! Locks. This protocol has no lock id, so a lock is its principal's.

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use statekeep_api::StatePath;
use statekeep_api::words::tidy;
use statekeep_error::{Error, Result};
use statekeep_policy::Actor;
use statekeep_policy::intent::CLOUD_LOCK;

use super::workspaces::describe;
use super::{At, data};
use crate::app::App;
use crate::http::extract::Caller;
use crate::locks;
use crate::operations::locks::{acquire, end};
use crate::operations::states::workspaces::Workspace;

/// The id of the caller's own lock, if it holds one that it took this way.
pub async fn own(app: &App, actor: &Actor, path: &StatePath) -> Result<Option<String>> {
    let held = locks::held(&mut app.store.read().await?, path).await?;
    Ok(held
        .filter(|lock| lock.operation == CLOUD_LOCK && locks::is_own(lock, actor, &lock.id))
        .map(|lock| lock.id))
}

/// Clients look at nothing in it but its form.
fn done(path: StatePath, locked: bool) -> Response {
    data(describe(&Workspace { path, tags: Default::default(), project: None, locked }))
}

pub async fn lock(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
    headers: HeaderMap,
) -> Result<Response> {
    let said =
        |name| tidy(headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default());
    let request = locks::Request {
        id: format!("cloud-{}", statekeep_seal::random_hex::<8>()?),
        operation: CLOUD_LOCK.into(),
        who: said("user-agent"),
        client_version: said("terraform-version"),
    };
    acquire::acquire(&app, &actor, &path, request).await.map(|()| done(path, true))
}

pub async fn unlock(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
) -> Result<Response> {
    // An empty id names no lock, so it is refused if any is held and changes nothing if none is.
    let released =
        end::release(&app, &actor, &path, own(&app, &actor, &path).await?.unwrap_or_default())
            .await;
    released.map(|()| done(path, false)).map_err(|error| Error { lock: None, ..error })
}

pub async fn force_unlock(
    State(app): State<App>,
    Caller(actor): Caller,
    At(path): At,
) -> Result<Response> {
    end::force_release(&app, &actor, &path, None).await.map(|()| done(path, false))
}
