//! Terraform's `backend "http"`. `docs/clients.md` says what the clients make of each reply.

use axum::extract::{Request, State};
use axum::http::{StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use statekeep_api::words::{MAX_SHOWN, tidy};
use statekeep_api::{Code, StatePath, Time};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::Actor;

use super::extract::{Caller, Params};
use super::{reply, upload, wrong_method};
use crate::app::App;
use crate::locks;
use crate::operations::head;
use crate::operations::locks::{acquire, end};
use crate::operations::states::read;

pub const ROUTE: &str = "/state/{*path}";
pub const OUTPUTS_ROUTE: &str = "/outputs/{*path}";
/// Go's zero time, which OpenTofu sends when it has only an id to go by.
const NEVER: &str = "0001-01-01T00:00:00Z";

#[derive(strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "UPPERCASE")]
pub enum Verb {
    Get,
    Post,
    Put,
    Lock,
    Unlock,
}

#[derive(Deserialize)]
pub struct WriteQuery {
    #[serde(rename = "ID")]
    lock_id: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct LockInfo {
    #[serde(rename = "ID")]
    id: String,
    operation: String,
    info: String,
    who: String,
    version: String,
    created: String,
    path: String,
}

/// Not percent-decoded: a path has one spelling.
fn path_of(address: &Uri) -> Result<StatePath> {
    let path = address.path().splitn(3, '/').nth(2).unwrap_or_default();
    path.parse().map_err(|cause| Error::invalid(Code::BadPath, format!("{cause}")))
}

pub async fn handle(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<WriteQuery>,
    request: Request,
) -> Result<Response> {
    let path = path_of(request.uri())?;
    let saved = StatusCode::OK.into_response();
    match request.method().as_str().parse().map_err(|_| wrong_method())? {
        Verb::Get => state_or_none(read::current(&app, &actor, &path).await),
        Verb::Post | Verb::Put => {
            let lock_id = query.lock_id.as_deref().filter(|id| !id.is_empty()).map(tidy);
            let upload = upload::state(&app, request);
            head::write(&app, &actor, &path, lock_id, upload).await.map(|_| saved)
        }
        Verb::Lock => lock(&app, &actor, &path, &upload::small(request).await?).await,
        Verb::Unlock => {
            unlock(&app, &actor, &path, &upload::small(request).await?).await.map(|()| saved)
        }
    }
}

pub async fn outputs(
    State(app): State<App>,
    Caller(actor): Caller,
    address: Uri,
) -> Result<Response> {
    state_or_none(read::outputs(&app, &actor, &path_of(&address)?).await)
}

fn state_or_none(read: Result<Option<impl IntoResponse>>) -> Result<Response> {
    match read {
        Ok(Some(content)) => Ok(reply::state_file(content)),
        Ok(None) => Ok(StatusCode::NOT_FOUND.into_response()),
        // The line above is the only "no state".
        Err(error) if error.kind == Kind::NotFound => Err(Error::fault(error)),
        Err(error) => Err(error),
    }
}

fn bad_lock() -> Error {
    let message = format!(
        "a lock is a JSON object whose ID has 1 to {MAX_SHOWN} ASCII characters and no space"
    );
    Error::invalid(Code::BadLock, message)
}

async fn lock(app: &App, actor: &Actor, path: &StatePath, body: &[u8]) -> Result<Response> {
    let info: LockInfo = serde_json::from_slice(body).map_err(|_| bad_lock())?;
    if !(1..=MAX_SHOWN).contains(&info.id.len()) || !info.id.bytes().all(|b| b.is_ascii_graphic()) {
        return Err(bad_lock());
    }
    let request = locks::Request {
        id: info.id,
        operation: tidy(&info.operation),
        who: tidy(&info.who),
        client_version: tidy(&info.version),
    };
    match acquire::acquire(app, actor, path, request).await {
        Ok(()) => Ok(StatusCode::OK.into_response()),
        Err(error) if matches!(error.kind, Kind::Locked | Kind::Gone) => {
            let body = shown_to_client(&error, path, &info.version);
            Ok(Error { kind: Kind::Locked, ..error }.reply_with(body))
        }
        Err(error) => Err(error),
    }
}

/// Lock JSON is the only reply that clients print, and `ID` the only field that all of them do.
fn shown_to_client(error: &Error, path: &StatePath, client_version: &str) -> LockInfo {
    let common =
        LockInfo { info: error.message.clone(), path: path.to_string(), ..LockInfo::default() };
    match &error.lock {
        Some(lock) => LockInfo {
            id: format!("{} {}", lock.id, lock.holding()),
            operation: lock.operation.clone(),
            who: format!("{} ({})", lock.holder, lock.who),
            version: lock.client_version.clone(),
            created: lock.acquired_at.to_string(),
            ..common
        },
        // Waiting will not help, and an empty ID makes a client that prints `Info` give up at once.
        None if prints_info(client_version) => {
            LockInfo { created: Time::now().to_string(), ..common }
        }
        None => LockInfo { id: error.message.clone(), created: Time::now().to_string(), ..common },
    }
}

/// Terraform does from 1.15. OpenTofu does from 1.9, but a version does not name its product.
fn prints_info(client_version: &str) -> bool {
    let mut numbers = client_version.split('.').map(|number| number.parse::<u32>().ok());
    (numbers.next().flatten(), numbers.next().flatten()) >= (Some(1), Some(15))
}

async fn unlock(app: &App, actor: &Actor, path: &StatePath, body: &[u8]) -> Result<()> {
    // Terraform's force-unlock.
    if body.is_empty() {
        return end::force_release(app, actor, path, None).await;
    }
    let info: LockInfo = serde_json::from_slice(body).map_err(|_| bad_lock())?;
    // People paste the whole of the ID line that a conflict showed them.
    let id = tidy(info.id.split_whitespace().next().ok_or_else(bad_lock)?);
    if info.created == NEVER && info.operation.is_empty() {
        end::force_release(app, actor, path, Some(id)).await
    } else {
        end::release(app, actor, path, id).await
    }
}
