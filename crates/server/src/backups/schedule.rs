//! Taking backups when they are due, and removing old ones.

use std::time::Duration;

use statekeep_api::{Backup, Code, Time};
use statekeep_db::{Single, change, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::Operation;

use super::create::{storage_failed, store_as};
use super::{SUBJECT, event, kept};
use crate::app::App;
use crate::clock::Reading;
use crate::config::backups::{BackupTask, Schedule};
use crate::event::NewEvent;
use crate::storage::Folder;

/// Of backups that are newest first. The newest stays, and so does the newest that is proven.
fn expired<'a>(schedule: &Schedule, clock: &Reading, backups: &'a [Backup]) -> Vec<&'a Backup> {
    let Schedule { keep, keep_for, .. } = *schedule;
    let proven =
        backups.iter().position(|backup| backup.verified_at.is_some() && !backup.failed_rehearsal);
    let stays = |index: usize, backup: &Backup| {
        index == 0
            || Some(index) == proven
            || keep.is_none() && keep_for.is_none()
            || keep.is_some_and(|keep| (index as u64) < keep)
            || keep_for.is_some_and(|time| !clock.is_older(backup.created_at, time))
    };
    let numbered = backups.iter().enumerate();
    numbered.filter(|(index, backup)| !stays(*index, backup)).map(|(_, backup)| backup).collect()
}

impl BackupTask {
    pub fn interval(self, app: &App) -> Option<Duration> {
        match self {
            Self::Backup => app.background.backups.every,
            Self::Rehearsal => app.background.backups.rehearse_every,
        }
    }

    /// `query` leaves out times after `$1`, which a clock that was ahead has written.
    async fn latest(app: &App, query: &'static str) -> Result<Option<Time>> {
        sql(query)
            .bind(Time::horizon())
            .one(&mut app.store.read().await?)
            .await
            .map(|Single(time)| time)
    }

    pub async fn last_success(self, app: &App) -> Result<Option<Time>> {
        let query = match self {
            Self::Backup => {
                "SELECT max(created_at) AS value FROM backups WHERE location IS NOT NULL AND created_at < $1"
            }
            Self::Rehearsal => {
                "SELECT max(verified_at) AS value FROM backups WHERE NOT failed_rehearsal AND verified_at < $1"
            }
        };
        Self::latest(app, query).await
    }

    /// Twice its interval has passed since its `last` success.
    pub fn is_overdue(self, app: &App, last: Option<Time>) -> bool {
        self.interval(app).is_some_and(|interval| {
            last.map_or(app.started.elapsed(), Time::age) > interval.saturating_mul(2)
        })
    }

    /// Whether the server should do it now. A download does not stand in for a scheduled backup.
    pub async fn is_due(self, app: &App) -> Result<bool> {
        let Some(interval) = self.interval(app).filter(|_| app.background.backups.to.is_some())
        else {
            return Ok(false);
        };
        let taken = Self::latest(
            app,
            "SELECT max(created_at) AS value FROM backups WHERE managed AND created_at < $1",
        )
        .await?;
        let last = match self {
            Self::Backup => taken,
            Self::Rehearsal if taken.is_none() => return Ok(false),
            Self::Rehearsal => Self::latest(
                app,
                "SELECT max(verified_at) AS value FROM backups WHERE managed AND verified_at < $1",
            )
            .await?,
        };
        Ok(last.is_none_or(|last| last.age() >= interval))
    }
}

pub fn folder(app: &App) -> Result<&Folder> {
    app.background.backups.to.as_ref().ok_or_else(|| {
        Error::conflict(
            Code::NoBackupPlace,
            "the server has no place for backups. Name a file, or set `to` in its `backup` block",
        )
    })
}

/// A failure goes in the audit log, from where it raises an alert.
pub async fn audited<T>(app: &App, operation: Operation, result: Result<T>) -> Result<()> {
    if let Some(error) = result.as_ref().err().filter(|error| !error.audited) {
        app.store.record(event(None, operation).refused(error)).await?;
    }
    result.map(drop)
}

pub async fn take_if_due(app: &App) -> Result<()> {
    match BackupTask::Backup.is_due(app).await? {
        true => audited(app, Operation::CreateBackup, store_as(app, None).await).await,
        false => Ok(()),
    }
}

/// Touches only what the server itself has put in the place that is configured now.
pub(super) async fn remove_old(app: &App) -> Result<()> {
    let folder = folder(app)?;
    let item = |backup: &Backup| folder.find(backup.location.as_ref().filter(|_| backup.managed)?);
    let mut backups = kept(&mut app.store.read().await?).await?;
    backups.retain(|backup| item(backup).is_some());
    let clock = app.clock.read(&app.store).await?;
    for backup in expired(&app.background.backups, &clock, &backups) {
        let (Some(item), id) = (item(backup), backup.id.clone()) else { continue };
        item.remove().await.map_err(storage_failed)?;
        change!(app.store, SUBJECT, [], |tx| {
            tx.record(NewEvent::by_server("backup.remove").with("backup_id", id.as_str()));
            sql("DELETE FROM backups WHERE id = $1").bind(id).execute(tx).await
        })
        .await?;
    }
    Ok(())
}
