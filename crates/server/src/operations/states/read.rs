//! Downloads of states and outputs. Each commits its event before it returns.

use bytes::Bytes;
use statekeep_api::{Code, StatePath, Version};
use statekeep_db::{Connection, Single, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::state::only_outputs;
use statekeep_policy::{Actor, Intent, Operation, Pass, Scope, allows};

use crate::app::App;
use crate::authorize::perform;
use crate::blobs::Download;
use crate::event::NewEvent;
use crate::history::{quarantine, versions};
use crate::load::compute;
use crate::plans::served::before_freeze;
use crate::states::{State, holds};

/// `None` means that there is no state, on which a client plans to create everything.
pub async fn current(app: &App, actor: &Actor, path: &StatePath) -> Result<Option<Download>> {
    let may = |operation| allows(actor, operation, Scope::Path(path));
    if !may(Operation::ReadCurrent) && may(Operation::FindNoState) {
        let state = State::find(&mut app.store.read().await?, path).await?;
        if state.is_some_and(|state| state.head.is_none()) {
            return Ok(None);
        }
    }
    let open = |state: State, number| async move { versions::download(app, &state, number).await };
    head_as(app, actor, path, Operation::ReadCurrent, open).await
}

/// The current state with nothing but the outputs that the caller may see.
pub async fn outputs(app: &App, actor: &Actor, path: &StatePath) -> Result<Option<Bytes>> {
    let with_sensitive = allows(actor, Operation::ReadSensitiveOutputs, Scope::Path(path));
    let operation =
        if with_sensitive { Operation::ReadSensitiveOutputs } else { Operation::ReadOutputs };
    let open = |state: State, number| async move {
        let (version, _) = versions::require(&mut app.store.read().await?, &state, number).await?;
        let _share = app.downloads.take(version.size as u64).await;
        let content = versions::open(app, &state, number).await?;
        let outputs =
            compute(content.len(), move || only_outputs(&content, with_sensitive)).await?;
        outputs.map(Bytes::from).map_err(|cause| {
            Error::conflict(
                Code::Unreadable,
                format!("the outputs of {path} cannot be read: {cause}"),
            )
        })
    };
    head_as(app, actor, path, operation, open).await
}

/// The current version's record, for a client that asks before it downloads.
pub async fn current_record(app: &App, actor: &Actor, path: &StatePath) -> Result<Option<Version>> {
    perform(app, actor, Operation::ReadCurrent, Scope::Path(path), async {
        let mut db = app.store.read().await?;
        let Some(state) = readable(app, &mut db, path).await? else { return Ok(None) };
        Ok(versions::current(&mut db, &state).await?.map(|(version, _)| version))
    })
    .await
}

/// The row is read on both sides of its holds, since an import changes the two together.
async fn readable(app: &App, db: &mut Connection, path: &StatePath) -> Result<Option<State>> {
    loop {
        let state = State::find(db, path).await?;
        holds::check(app, db, path, Intent::Read, Pass::None).await??;
        let Some(current) = state.as_ref().and_then(State::current) else {
            let state = confirm_absence(db, path, state).await?;
            match state.as_ref().and_then(State::current) {
                Some(_) => continue,
                None => return Ok(state),
            }
        };
        if State::find(db, path).await?.and_then(|now| now.current()) == Some(current) {
            return Ok(state);
        }
    }
}

async fn head_as<T, F: Future<Output = Result<T>>>(
    app: &App,
    actor: &Actor,
    path: &StatePath,
    operation: Operation,
    open: impl FnOnce(State, i64) -> F,
) -> Result<Option<T>> {
    perform(app, actor, operation, Scope::Path(path), async {
        let mut db = app.store.read().await?;
        let state = readable(app, &mut db, path).await?;
        let mut number = state.as_ref().and_then(State::current);
        if operation != Operation::ReadCurrent && number.is_some() {
            number = before_freeze(&mut db, path).await?.or(number);
        }
        drop(db);
        let open = async {
            let Some((state, number)) = state.zip(number) else { return Ok(None) };
            open(state, number).await.map(Some)
        };
        // The commit waits for the disk while the content opens. Should that fail, a second event says so.
        let event = NewEvent::new(actor, operation).path(path).version(number);
        let (recorded, content) = tokio::join!(app.store.record(event), open);
        recorded.and(content)
    })
    .await
}

/// Looks again before "no state" is said, since the row and its holds were read at two moments.
async fn confirm_absence(
    db: &mut Connection,
    path: &StatePath,
    seen: Option<State>,
) -> Result<Option<State>> {
    let query = sql("SELECT EXISTS (SELECT 1 FROM versions WHERE path = $1) AS value");
    let Single(has_versions) = query.bind(path).one(db).await?;
    let now = State::find(db, path).await?;
    let deleted_at = |state: &Option<State>| state.as_ref().and_then(|state| state.deleted_at);
    if has_versions && now.as_ref().is_none_or(|state| state.head.is_none()) {
        return Err(Error::damaged(path, "it has versions, but no record of the current one"));
    }
    if deleted_at(&now).is_some() && deleted_at(&now) != deleted_at(&seen) {
        return Err(Error::unavailable("the state was deleted while it was being read"));
    }
    Ok(now)
}

pub async fn version(app: &App, actor: &Actor, path: &StatePath, number: i64) -> Result<Download> {
    perform(app, actor, Operation::ReadVersion, Scope::Path(path), async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        let content = versions::download(app, &state, number).await?;
        let event = NewEvent::new(actor, Operation::ReadVersion).path(path).version(Some(number));
        app.store.record(event.with("current", state.current() == Some(number))).await?;
        Ok(content)
    })
    .await
}

pub async fn quarantined(app: &App, actor: &Actor, path: &StatePath, id: i64) -> Result<Bytes> {
    perform(app, actor, Operation::ReadQuarantined, Scope::Path(path), async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        let content = quarantine::open(app, &state, id).await?;
        let event = NewEvent::new(actor, Operation::ReadQuarantined).path(path);
        app.store.record(event.with("quarantine_id", id)).await?;
        Ok(content)
    })
    .await
}
