//! Another backend's history, a version at a time. The path is on hold until the last has come,
//! so an import that stops never leaves an old version for clients to use.

use statekeep_api::{
    Code, HoldKind, ImportQuery, ImportStatus, Imported, SourceVersion, StatePath, Time,
};
use statekeep_db::{Connection, Transaction, change, columns, from_row, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Intent, Operation, Pass, Scope};
use statekeep_seal::{OwnerKind, sha256_hex};

use super::append;
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::upload::Upload;
use crate::blobs::{BlobOwner, Sealed};
use crate::event::NewEvent;
use crate::history::versions;
use crate::history::versions::Origin;
use crate::locks;
use crate::operations::states::{separation, workspaces};
use crate::states::{LockedState, State, check_reason, holds};

const MAX_NAME: usize = 2000;

struct Last {
    source: String,
    mark: Option<String>,
    authored_at: Option<Time>,
    version: i64,
    was_deleted: bool,
    left_out: i64,
}

from_row!(Last { source, mark, authored_at, version, was_deleted, left_out });

async fn last(db: &mut Connection, path: &StatePath) -> Result<Option<Last>> {
    sql("SELECT * FROM imports WHERE path = $1").bind(path).optional(db).await
}

fn has_own_versions(state: &State, last: Option<&Last>) -> bool {
    state.current().is_some_and(|current| last.is_none_or(|last| last.version != current))
}

/// So that the path can be imported to afresh.
pub(super) async fn forget(tx: &mut Transaction, state: &LockedState) -> Result<()> {
    holds::lift(tx, state, HoldKind::Importing).await?;
    sql("DELETE FROM imports WHERE path = $1").bind(&state.path).execute(tx).await.map(drop)
}

pub async fn import_status(app: &App, actor: &Actor, path: &StatePath) -> Result<ImportStatus> {
    perform(app, actor, Operation::Import, Scope::Path(path), async {
        let mut db = app.store.read().await?;
        let state = State::find(&mut db, path).await?;
        let last = last(&mut db, path).await?;
        let mut status = ImportStatus {
            unfinished: holds::on(&mut db, path)
                .await?
                .iter()
                .any(|hold| hold.kind == HoldKind::Importing),
            deleted: state.as_ref().is_some_and(|state| state.deleted_at.is_some()),
            left_out: last.as_ref().map_or(0, |last| last.left_out as u32),
            has_own_versions: state.is_some_and(|state| has_own_versions(&state, last.as_ref())),
            ..ImportStatus::default()
        };
        if let Some(Last { source, mark, authored_at, .. }) = last {
            (status.source, status.mark, status.authored_at) = (Some(source), mark, authored_at);
        }
        Ok(status)
    })
    .await
}

async fn place_hold(tx: &mut Transaction, actor: &Actor, state: &LockedState) -> Result<()> {
    let path = &state.path;
    let message = format!(
        "{path} is being imported, and its current version has not come yet. Run `statekeep import` again to finish that"
    );
    holds::place(tx, actor, state, HoldKind::Importing, message).await
}

/// For a source whose current version could not be taken. A state that no import put there stays free.
pub async fn hold_for_import(app: &App, actor: &Actor, path: StatePath) -> Result<ImportStatus> {
    perform(app, actor, Operation::Import, Scope::Path(&path), async {
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock_or_create(&app, tx, &path).await?;
            if has_own_versions(&state, last(tx, &path).await?.as_ref()) {
                return Ok(());
            }
            locks::require_none(tx, &state).await?;
            tx.record(
                NewEvent::new(&actor, Operation::Import)
                    .path(&path)
                    .with("hold", HoldKind::Importing.to_string()),
            );
            place_hold(tx, &actor, &state).await
        })
        .await
    })
    .await?;
    import_status(app, actor, &path).await
}

pub async fn import(
    app: &App,
    actor: &Actor,
    query: ImportQuery,
    upload: impl Future<Output = Result<Upload>>,
) -> Result<Imported> {
    let path = &query.path;
    perform(app, actor, Operation::Import, Scope::Path(path), async {
        query.reason.as_deref().map(check_reason).transpose()?;
        let is_plain = |text: &String| text.len() <= MAX_NAME && !text.contains(char::is_control);
        if !is_plain(&query.source) || !query.mark.iter().all(is_plain) {
            return Err(Error::invalid(
                Code::BadSource,
                format!("name the source in plain text of at most {MAX_NAME} bytes"),
            ));
        }
        let sealed = upload.await?.sealed().await?;
        let (version, added) = change!(app.store, path, [app, actor, query], |tx| {
            let state = State::lock_or_create(&app, tx, &query.path).await?;
            take_in(&app, tx, &actor, &state, sealed, query).await
        })
        .await?;
        let state = State::require(&mut app.store.read().await?, path).await?;
        let stored = versions::open(app, &state, version).await?;
        Ok(Imported {
            version,
            added,
            sha256: tokio::task::spawn_blocking(move || sha256_hex(&stored)).await?,
        })
    })
    .await
}

/// Returns the version that has these bytes, and whether it is new.
async fn take_in(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    sealed: Sealed,
    query: ImportQuery,
) -> Result<(i64, bool)> {
    let path = &state.path;
    let source = &query.source;
    let last = last(tx, path).await?;
    let mut repeated = None;
    if let Some(last) = last.as_ref().filter(|last| last.source == *source)
        && let Some((_, blob)) = versions::find(tx, path, last.version).await?
    {
        let owner = BlobOwner { state, kind: OwnerKind::Version, number: last.version };
        repeated = sealed.is_same_as(app, owner, &blob).await?.then_some(last.version);
    }
    // The source has it back, so it comes as a version of its own.
    if state.deleted_at.is_some() && query.standing == SourceVersion::Current {
        repeated = None;
    }
    let is_same_deletion = query.standing == SourceVersion::Deleted
        && last.as_ref().is_some_and(|last| last.was_deleted);
    if let Some(version) =
        repeated.filter(|version| is_same_deletion || state.current() != Some(*version))
    {
        return Ok((version, false));
    }
    if let Some(other) =
        last.as_ref().filter(|last| last.source != *source && state.current().is_some())
    {
        return Err(Error::conflict(
            Code::OtherSource,
            format!("{path} was imported from {}; choose another path", other.source),
        ));
    }
    if has_own_versions(state, last.as_ref()) {
        let message = format!(
            "{path} has a state that no import put there, and the source's differs. Choose another path, or see which is right with `statekeep state history {path}`"
        );
        return Err(Error::conflict(Code::HasState, message));
    }
    // Once a protected path has its state, replacing that is an operator's own write.
    let is_under_way =
        holds::on(tx, path).await?.iter().any(|hold| hold.kind == HoldKind::Importing);
    let is_finished = last.is_some() && !is_under_way;
    let would_change = repeated.is_none() || query.standing != SourceVersion::Current;
    if is_finished && would_change {
        let author = (&*actor.principal, &actor.provenance);
        separation::require_other_than(app, actor, path, author, "what a second import brings")?;
    }
    let was_deleted_there = last.is_some() && state.deleted_at.is_some();
    if was_deleted_there {
        holds::lift(tx, state, HoldKind::Deleted).await?;
    }
    holds::check(app, tx, path, Intent::Repair, Pass::None).await??;
    let reason = query.reason.clone().unwrap_or_else(|| format!("imported from {source:.900}"));
    let resources = sealed.header.resources;
    let is_new = repeated.is_none();
    let version = match repeated {
        Some(version) => version,
        None => {
            locks::require_none(tx, state).await?;
            let origin = Origin {
                operation: Operation::Import,
                name: "import",
                number: None,
                lock: None,
                reason: Some(reason.clone()),
                authored_at: query.authored_at,
            };
            append(app, tx, actor, state, sealed, origin).await?.version
        }
    };
    let row = columns! { path: path, source: source, mark: &query.mark, authored_at: query.authored_at, version: version,
    was_deleted: query.standing == SourceVersion::Deleted, left_out: i64::from(query.left_out.unwrap_or(0)), };
    let replace = "ON CONFLICT (path) DO UPDATE SET source = excluded.source, mark = excluded.mark,
        authored_at = excluded.authored_at, version = excluded.version,
        was_deleted = excluded.was_deleted, left_out = excluded.left_out";
    insert("imports", row).push(replace).execute(tx).await?;

    if query.standing == SourceVersion::Historical {
        return place_hold(tx, actor, state).await.map(|()| (version, is_new));
    }
    let was_unfinished = holds::lift(tx, state, HoldKind::Importing).await?;
    if let Some(tags) = &query.tags {
        workspaces::add_tags(
            tx,
            state,
            tags.split(',').map(|tag| (tag.into(), String::new())).collect(),
        )
        .await?;
    }
    if query.standing == SourceVersion::Deleted {
        super::mark_deleted(tx, actor, state, resources != Some(0)).await?;
    }
    if is_new || was_unfinished || query.standing == SourceVersion::Deleted {
        let event = NewEvent::new(actor, Operation::FinishImport).path(path).version(Some(version));
        tx.record(
            event.with("reason", reason).with("deleted", query.standing == SourceVersion::Deleted),
        );
    }
    Ok((version, is_new))
}
