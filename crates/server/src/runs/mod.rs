//! Runs: each is one apply of an approved plan, from the lock that uses the approval up to the
//! verdict when that lock ends.

pub mod check;
pub mod credential;
pub mod lifecycle;
pub mod list;

use std::collections::BTreeSet;

use statekeep_api::{Run, StatePath, Verdict};
use statekeep_db::{Connection, Single, Sql, Transaction, sql};
use statekeep_error::Result;
use statekeep_formats::conformance::Judgement;

use crate::app::App;

/// How many unfinished runs in a row a review remembers.
const UNFINISHED_RUNS: i64 = 20;

/// A credential that never took its lock is no run.
fn select() -> Sql {
    sql("SELECT id, path, plan_id, verdict, applier, principal, provenance, lock_id, started_at,
                ended_at, base_version, last_version, exit_code, froze
         FROM runs WHERE started_at IS NOT NULL")
}

pub async fn find(db: &mut Connection, id: &str) -> Result<Option<Run>> {
    select().with("AND id = ?", Some(id)).optional(db).await
}

async fn latest(
    db: &mut Connection,
    path: &StatePath,
    condition: &'static str,
    most: i64,
) -> Result<Vec<Run>> {
    let runs = select().with("AND path = ?", Some(path)).push(condition);
    runs.with("ORDER BY started_at DESC LIMIT ?", Some(most)).all(db).await
}

pub async fn last(db: &mut Connection, path: &StatePath) -> Result<Option<Run>> {
    Ok(latest(db, path, "", 1).await?.pop())
}

/// State edits, which take no lock, are left out here and in [`uncreated`].
pub async fn last_to_write(db: &mut Connection, path: &StatePath) -> Result<Option<Run>> {
    Ok(latest(db, path, "AND last_version IS NOT NULL AND lock_id <> ''", 1).await?.pop())
}

pub async fn last_to_freeze(db: &mut Connection, path: &StatePath) -> Result<Option<Run>> {
    Ok(latest(db, path, "AND froze", 1).await?.pop())
}

pub async fn note_write(tx: &mut Transaction, id: &str, version: i64) -> Result<()> {
    sql("UPDATE runs SET last_version = $1 WHERE id = $2")
        .bind(version)
        .bind(id)
        .execute(tx)
        .await
        .map(drop)
}

/// What the runs since the last complete one were to create, and did not record.
pub async fn uncreated(app: &App, db: &mut Connection, path: &StatePath) -> Result<Vec<String>> {
    let runs = latest(db, path, "AND lock_id <> ''", UNFINISHED_RUNS).await?;
    let mut addresses = BTreeSet::new();
    for run in runs.iter().take_while(|run| run.verdict != Verdict::Complete) {
        let Judgement { pending, unmoved, .. } = report(app, db, &run.id).await?;
        let creations = pending
            .into_iter()
            .chain(unmoved)
            .filter(|it| ["create", "replace"].contains(&&*it.message));
        addresses.extend(
            creations.map(|it| it.address).filter(|address| !address.starts_with("output.")),
        );
    }
    Ok(addresses.into_iter().collect())
}

/// The judgement of the run's last write, with the violations of all its writes.
async fn report(app: &App, db: &mut Connection, id: &str) -> Result<Judgement> {
    let query = sql("SELECT report AS value FROM runs WHERE id = $1").bind(id);
    let Single::<Vec<u8>>(sealed) = query.one(db).await?;
    app.keys.unseal(&sealed, &format!("run-report/{id}"))
}

async fn set_report(app: &App, tx: &mut Transaction, id: &str, report: &Judgement) -> Result<()> {
    let sealed = app.keys.seal(report, &format!("run-report/{id}"))?;
    sql("UPDATE runs SET report = $1 WHERE id = $2")
        .bind(sealed)
        .bind(id)
        .execute(tx)
        .await
        .map(drop)
}
