//! The locks under which a caller may still be finishing its work.

use std::time::Duration;

use statekeep_api::{StatePath, Time};
use statekeep_db::{Sql, from_row, sql};
use statekeep_error::Result;
use statekeep_policy::{HeldLocks, TakenLock};

use crate::app::App;

/// How long the holder of a broken lock can still deliver its write, to quarantine.
pub const LATE_WRITE: Duration = Duration::from_secs(24 * 3600);
/// How long an unlock whose reply was lost can be repeated.
const REPEAT: Duration = Duration::from_secs(60);

struct Row {
    path: StatePath,
    id: String,
    operation: String,
    ended_at: Option<Time>,
}

from_row!(Row { path, id, operation, ended_at });

pub async fn taken_with(app: &App, credential: &str) -> Result<Option<HeldLocks>> {
    recent(app, sql("SELECT * FROM locks WHERE credential = $1").bind(credential)).await
}

pub async fn taken_under(app: &App, break_glass: &str) -> Result<Option<HeldLocks>> {
    recent(app, sql("SELECT * FROM locks WHERE break_glass = $1").bind(break_glass)).await
}

async fn recent(app: &App, locks: Sql) -> Result<Option<HeldLocks>> {
    let query = locks
        .with("AND (ended_at IS NULL OR ended_at > ?", Some(Time::now().minus(REPEAT)))
        .with("OR broken_by IS NOT NULL AND ended_at > ?)", Some(Time::now().minus(LATE_WRITE)));
    let rows: Vec<Row> = query.all(&mut app.store.read().await?).await?;
    let lock = |Row { path, id, operation, ended_at }| TakenLock { path, id, operation, ended_at };
    Ok((!rows.is_empty()).then(|| HeldLocks(rows.into_iter().map(lock).collect())))
}
