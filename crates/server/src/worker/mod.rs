//! Running jobs, and queueing those that follow from the configuration.

pub mod deaths;

use std::collections::HashMap;
use std::time::Duration;

use statekeep_db::jobs;
use statekeep_db::jobs::{
    BACKUP, CHECKPOINT, CLOSE_BREAK_GLASS, DELIVER, EXPIRE_PLANS, Job, LOOK_BACK, PURGE, REHEARSE,
    RETAIN, ROTATE, SCAN, SHIP, SWEEP_CREDENTIALS, claim_outside, ensure, extend, settle,
};
use statekeep_error::{Error, Result};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::app::App;
use crate::audit::ship;
use crate::config::backups::BackupTask;
use crate::identity::credentials;
use crate::operations::backups::rehearse;
use crate::operations::break_glass;
use crate::operations::keys::rotation;
use crate::operations::secrets::purge;
use crate::operations::states::retention;
use crate::runs::credential;
use crate::{alerts, audit, backups, plans, secrets};

/// One job of a group runs at a time, so that a long backup or a dead receiver holds up no other.
fn group(job: &Job) -> String {
    match job.kind.as_str() {
        DELIVER | SHIP => format!("{}/{}", job.kind, job.subject),
        kind => kind.into(),
    }
}

/// The jobs that this server is running.
#[derive(Default)]
pub(crate) struct Worker {
    tasks: JoinSet<()>,
    running: HashMap<tokio::task::Id, Job>,
}

impl Worker {
    pub async fn work(&mut self, app: &App) {
        loop {
            let groups: Vec<String> = self.running.values().map(group).collect();
            // An outage is logged by the other background work.
            if let Ok(Some(job)) =
                claim_outside(&app.store, app.timings.job_lease, groups.iter()).await
            {
                let task = self.tasks.spawn(run_leased(app.clone(), job.clone()));
                self.running.insert(task.id(), job);
                continue;
            }
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                () = tokio::time::sleep(app.timings.tick) => {}
            }
        }
    }

    /// A job that is cut short here runs again when its lease ends.
    pub async fn stop(mut self, app: &App) -> Result<()> {
        self.tasks.shutdown().await;
        for job in self.running.values() {
            jobs::forgive(&app.store, job).await?;
        }
        Ok(())
    }
}

async fn run_leased(app: App, job: Job) {
    let job = match deaths::admit(&app, job, app.timings.job_lease).await {
        Ok(Some(job)) => job,
        Ok(None) => return,
        Err(error) => return tracing::error!(%error, "a job could not be set aside"),
    };
    let done = CancellationToken::new();
    let mut leased = job.clone();
    let work = async {
        let _done = done.clone().drop_guard();
        run(&app, &job).await
    };
    let renew = async {
        while tokio::time::timeout(app.timings.job_lease / 3, done.cancelled()).await.is_err() {
            // With the lease lost the work goes on: it is safe to repeat.
            if let Ok(Some(renewed)) = extend(&app.store, &leased, app.timings.job_lease).await {
                leased = renewed;
            }
        }
    };
    let (outcome, ()) = tokio::join!(work, renew);
    if let Err(error) = &outcome {
        tracing::error!(kind = job.kind, attempts = job.attempts, %error, "a job failed");
    }
    if let Err(error) = settle(&app.store, leased, outcome).await {
        tracing::error!(kind = job.kind, %error, "a job's end could not be recorded");
    }
}

/// Returns how long until the job is to run again, if it is.
async fn run(app: &App, job: &Job) -> Result<Option<Duration>> {
    let path = || job.subject.parse().map_err(Error::fault);
    match job.kind.as_str() {
        CHECKPOINT => audit::checkpoint(app).await.map(|()| Some(audit::CHECKPOINT_INTERVAL)),
        SCAN => secrets::scan_pending(app, &path()?).await.map(|()| None),
        LOOK_BACK => secrets::look_back(app, &path()?).await.map(|()| None),
        PURGE => purge::resume(app, &path()?).await.map(|_| None),
        EXPIRE_PLANS => plans::expire(app, &path()?).await,
        CLOSE_BREAK_GLASS => break_glass::close_expired(app, &path()?).await,
        SWEEP_CREDENTIALS => {
            credential::sweep(app).await?;
            credentials::sweep(app).await.map(Some)
        }
        ROTATE => rotation::advance(app).await,
        BACKUP => backups::take_if_due(app).await.map(|()| None),
        REHEARSE => rehearse::rehearse_if_due(app).await.map(|()| None),
        RETAIN => retention::sweep(app).await,
        DELIVER => alerts::deliver(app, &job.subject).await,
        SHIP => ship::ship(app, &job.subject).await,
        _ => Err(Error::fault("this release does not know the job's kind")),
    }
}

/// Queues whatever has work waiting and no job. It only reads while nothing has.
pub(crate) async fn schedule(app: &App) -> Result<()> {
    let rotation = rotation::Progress::latest(&mut app.store.read().await?).await?;
    let due = [
        (ROTATE, rotation.is_some_and(|rotation| rotation.has_work())),
        (BACKUP, BackupTask::Backup.is_due(app).await?),
        (REHEARSE, BackupTask::Rehearsal.is_due(app).await?),
        (RETAIN, !app.policy.get().retention.is_empty()),
    ];
    let mut wanted: Vec<_> =
        due.into_iter().filter(|(_, is_due)| *is_due).map(|(kind, _)| (kind, "")).collect();
    for (kind, backlog) in
        [(DELIVER, alerts::backlog(app).await?), (SHIP, ship::backlog(app).await?)]
    {
        wanted.extend(
            backlog.into_iter().filter(|(_, count)| *count > 0).map(|(name, _)| (kind, name)),
        );
    }
    for (kind, subject) in wanted {
        ensure(&app.store, kind, subject).await?;
    }
    Ok(())
}
