//! Lists and status: what can be said of states without opening them.

use statekeep_api::{
    Hold, HoldKind, Paging, StateFilter, StatePage, StatePath, StateSummary, Status,
};
use statekeep_db::{Connection, Single, Sql, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use crate::app::App;
use crate::authorize::perform;
use crate::history::versions;
use crate::identity::break_glass;
use crate::paging::{At, Rows, listed_by_path};
use crate::states::{State, drift, holds};
use crate::{locks, paging, runs};

listed_by_path!(StateSummary);

pub(super) fn heads(deleted: bool) -> Sql {
    sql("SELECT * FROM (
            SELECT s.path, deleted_at, version, serial, resources, size, author, stored_at AS updated_at,
                   EXISTS (SELECT 1 FROM locks WHERE path = s.path AND ended_at IS NULL) AS locked,
                   EXISTS (SELECT 1 FROM holds WHERE path = s.path AND kind = 'frozen') AS frozen,
                   d.result AS drift, d.checked_at AS drift_checked_at
            FROM states s JOIN versions v ON v.path = s.path AND v.version = s.head
            LEFT JOIN drift d ON d.path = s.path
        ) AS heads WHERE (deleted_at IS NOT NULL) = $1").bind(deleted)
}

pub async fn list(
    app: &App,
    actor: &Actor,
    filter: StateFilter,
    paging: Paging,
) -> Result<StatePage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        Ok(paging::within(heads(filter.deleted), glob)
            .with("AND path > ?", after)
            .push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListStates, glob, paging, query).await
}

/// A path with no state has a status too, with no version.
pub async fn status(app: &App, actor: &Actor, path: &StatePath) -> Result<Status> {
    perform(app, actor, Operation::Status, Scope::Path(path), async {
        describe(app, &mut app.store.read().await?, actor, path).await
    })
    .await
}

pub async fn describe(
    app: &App,
    db: &mut Connection,
    viewer: &Actor,
    path: &StatePath,
) -> Result<Status> {
    let state = State::find(db, path).await?;
    let head = match &state {
        Some(state) => versions::current(db, state).await?.map(|(version, _)| version),
        None => None,
    };
    let holds = holds::on(db, path).await?;
    let pending =
        sql("SELECT count(*) AS value FROM quarantine WHERE path = $1 AND status = 'pending'");
    let Single(quarantined) = pending.bind(path).one(db).await?;
    let mut break_glass = break_glass::open(db, Some(path)).await?;
    for access in break_glass.iter_mut().filter(|it| it.principal != viewer.principal) {
        access
            .upstreams
            .retain(|grant| grant.paths.exact().is_some_and(|it| viewer.has_role_on(&it)));
    }
    Ok(Status {
        path: path.clone(),
        version: head.as_ref().map(|head| head.version),
        serial: head.as_ref().map(|head| head.serial),
        head,
        lock: locks::held(db, path).await?,
        protected: app.policy.get().protects(path),
        frozen: holds.iter().any(|hold| hold.kind == HoldKind::Frozen),
        holds,
        break_glass,
        quarantined,
        deleted_at: state.and_then(|state| state.deleted_at),
        last_run: runs::last(db, path).await?,
        drift: drift::last(db, path).await?,
    })
}

listed_by_path!(At<Hold>);

/// The paths that are frozen, or on hold for another cause than deletion.
pub async fn held(app: &App, actor: &Actor, paging: Paging) -> Result<Rows<At<Hold>>> {
    let query = |after: Option<&str>| {
        let holds = sql("SELECT * FROM holds WHERE kind <> $1").bind(HoldKind::Deleted);
        Ok(holds.with("AND path > ?", after).push("ORDER BY path, kind"))
    };
    paging::page_of_paths(app, actor, Operation::ListStates, None, paging, query).await
}
