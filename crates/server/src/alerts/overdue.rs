//! Alerts for what has not happened in time.

use std::time::Duration;

use statekeep_api::{AlertKind, StatePath, Time};
use statekeep_db::{from_row, sql};
use statekeep_error::Result;

use super::{HOUR, NewAlert};
use crate::app::App;
use crate::config::backups::BackupTask;

struct LongLock {
    path: StatePath,
    id: String,
    holder: String,
    acquired_at: Time,
}

from_row!(LongLock { path, id, holder, acquired_at });

struct IncompleteRun {
    path: StatePath,
    id: String,
    applier: String,
}

from_row!(IncompleteRun { path, id, applier });

/// How long a run has to send its exit code, which can still make it complete.
const LAST_WORD: Duration = Duration::from_secs(60);

pub async fn find(app: &App) -> Result<Vec<NewAlert>> {
    Ok([long_locks(app).await?, incomplete_runs(app).await?, late_backup_tasks(app).await?]
        .into_iter()
        .flatten()
        .collect())
}

async fn incomplete_runs(app: &App) -> Result<Vec<NewAlert>> {
    let query =
        sql("SELECT path, id, applier FROM runs WHERE verdict = 'incomplete' AND ended_at > $1
        AND (exit_code IS NOT NULL OR ended_at < $2)
        AND NOT EXISTS (SELECT 1 FROM alerts WHERE kind = 'incomplete-run' AND topic = runs.id)");
    let query = query.bind(Time::now().minus(30 * 24 * HOUR)).bind(Time::now().minus(LAST_WORD));
    let alert = |IncompleteRun { path, id, applier }| {
        let message =
            format!("run {id} ended before its plan was done; see `statekeep runs show {id}`");
        let alert = NewAlert::new(AlertKind::IncompleteRun, Some(path), message);
        NewAlert { actor: Some(applier), ..alert.once_in(Duration::MAX, id) }
    };
    Ok(query.all(&mut app.store.read().await?).await?.into_iter().map(alert).collect())
}

async fn long_locks(app: &App) -> Result<Vec<NewAlert>> {
    let query = sql("SELECT * FROM locks WHERE ended_at IS NULL AND acquired_at < $1");
    let held = query
        .bind(Time::now().minus(app.background.long_lock))
        .all(&mut app.store.read().await?)
        .await?;
    let mut alerts = Vec::new();
    for LongLock { path, id, holder, acquired_at } in held {
        let message = format!(
            "{holder} has held the lock since {acquired_at}; see `statekeep lock list {path}`"
        );
        let topic = format!("{path} {id}");
        let alert =
            NewAlert::new(AlertKind::LockHeld, Some(path), message).once_in(Duration::MAX, topic);
        alerts.push(NewAlert { actor: Some(holder), ..alert });
    }
    Ok(alerts)
}

async fn late_backup_tasks(app: &App) -> Result<Vec<NewAlert>> {
    let mut alerts = Vec::new();
    for (task, kind, noun) in [
        (BackupTask::Backup, AlertKind::BackupOverdue, "backup"),
        (BackupTask::Rehearsal, AlertKind::RehearsalOverdue, "rehearsal"),
    ] {
        let Some(interval) = task.interval(app) else { continue };
        let last = task.last_success(app).await?;
        if task.is_overdue(app, last) {
            let since = last.map_or("yet".into(), |last| format!("since {last}"));
            let message = format!(
                "no {noun} has succeeded {since}; one is due every {}",
                humantime::format_duration(interval)
            );
            alerts.push(NewAlert::new(kind, None, message).once_in(24 * HOUR, since));
        }
    }
    Ok(alerts)
}
