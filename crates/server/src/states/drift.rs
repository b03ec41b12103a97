//! The last drift check of each path.

use statekeep_api::{DriftCheck, Paging, ReportDrift, StatePath, Time};
use statekeep_db::{Connection, change, columns, insert, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::paging;
use crate::paging::{At, Rows, listed_by_path};

pub async fn last(db: &mut Connection, path: &StatePath) -> Result<Option<DriftCheck>> {
    sql("SELECT * FROM drift WHERE path = $1").bind(path).optional(db).await
}

pub async fn report(app: &App, actor: &Actor, report: ReportDrift) -> Result<DriftCheck> {
    let ReportDrift { path, result, outside, unapplied } = report;
    perform(app, actor, Operation::ReportDrift, Scope::Path(&path), async {
        let row = columns! {
            path: &path,
            result: result.to_string(),
            outside: i64::from(outside),
            unapplied: i64::from(unapplied),
            checked_by: &actor.name,
            checked_at: Time::now(),
        };
        let event = NewEvent::new(actor, Operation::ReportDrift).path(&path).with("result", result.to_string());
        change!(app.store, path, [], |tx| {
            tx.record(event.with("outside", outside).with("unapplied", unapplied));
            let upsert = insert("drift", row).push(
                "ON CONFLICT (path) DO UPDATE SET result = excluded.result, outside = excluded.outside,
                 unapplied = excluded.unapplied, checked_by = excluded.checked_by, checked_at = excluded.checked_at
                 RETURNING *",
            );
            upsert.one(tx).await
        })
        .await
    })
    .await
}

listed_by_path!(At<DriftCheck>);

/// The paths whose last check found changes, or failed.
pub async fn found(app: &App, actor: &Actor, paging: Paging) -> Result<Rows<At<DriftCheck>>> {
    let query = |after: Option<&str>| {
        let found = sql("SELECT * FROM drift WHERE result <> 'clean'
            AND NOT EXISTS (SELECT 1 FROM states WHERE states.path = drift.path AND deleted_at IS NOT NULL)");
        Ok(found.with("AND path > ?", after).push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListStates, None, paging, query).await
}
