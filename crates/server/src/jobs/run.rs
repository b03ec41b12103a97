//! Running jobs, and queueing those that follow from the configuration.

use std::collections::HashMap;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::deaths;
use super::*;
use crate::app::App;
use crate::backups::{self, Duty};
use crate::identity::{break_glass, credentials};
use crate::keys::rotation;
use crate::server::TICK;
use crate::states::retention;
use crate::{alerts, audit, plans, secrets};

/// How long the job of a killed server waits for another. A live one renews it.
const LEASE: Duration = Duration::from_secs(15);

/// One job of a lane runs at a time, so that a long backup or a dead receiver holds up no other.
fn lane(job: &Job) -> String {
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
            let lanes: Vec<String> = self.running.values().map(lane).collect();
            // An outage is logged by the other background work.
            if let Ok(Some(job)) = claim_outside(&app.store, LEASE, lanes.iter()).await {
                let task = self.tasks.spawn(run_leased(app.clone(), job.clone()));
                self.running.insert(task.id(), job);
                continue;
            }
            tokio::select! {
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.running.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                }
                () = tokio::time::sleep(TICK) => {}
            }
        }
    }

    /// A job that is cut short here runs again when its lease ends.
    pub async fn stop(mut self, app: &App) -> Result<()> {
        self.tasks.shutdown().await;
        for job in self.running.values() {
            deaths::forgive(&app.store, job).await?;
        }
        Ok(())
    }
}

async fn run_leased(app: App, job: Job) {
    let job = match deaths::admit(&app, job, LEASE).await {
        Ok(Some(job)) => job,
        Ok(None) => return,
        Err(error) => return tracing::error!(%error, "a job could not be set aside"),
    };
    let (done, mut leased) = (CancellationToken::new(), job.clone());
    let work = async {
        let _done = done.clone().drop_guard();
        run(&app, &job).await
    };
    let renew = async {
        while tokio::time::timeout(LEASE / 3, done.cancelled()).await.is_err() {
            // With the lease lost the work goes on: it is safe to repeat.
            if let Ok(Some(renewed)) = extend(&app.store, &leased, LEASE).await {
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
        PURGE => secrets::purge::resume(app, &path()?).await.map(|_| None),
        EXPIRE_PLANS => plans::expire(app, &path()?).await,
        CLOSE_BREAK_GLASS => break_glass::close_expired(app, &path()?).await,
        SWEEP_CREDENTIALS => credentials::sweep(app).await.map(Some),
        ROTATE => rotation::advance(app).await,
        BACKUP => backups::take_if_due(app).await.map(|()| None),
        REHEARSE => backups::rehearse_if_due(app).await.map(|()| None),
        RETAIN => retention::sweep(app).await,
        DELIVER => alerts::deliver(app, &job.subject).await,
        SHIP => audit::ship::ship(app, &job.subject).await,
        _ => Err(Error::fault("this release does not know the job's kind")),
    }
}

/// Queues whatever has work waiting and no job. It only reads while nothing has.
pub(crate) async fn schedule(app: &App) -> Result<()> {
    let rotation = rotation::Progress::latest(&mut app.store.read().await?).await?;
    let due = [
        (ROTATE, rotation.is_some_and(|rotation| rotation.has_work())),
        (BACKUP, Duty::Backup.is_due(app).await?),
        (REHEARSE, Duty::Rehearsal.is_due(app).await?),
        (RETAIN, !app.policy.get().retention.is_empty()),
    ];
    let mut wanted: Vec<_> =
        due.into_iter().filter(|(_, is_due)| *is_due).map(|(kind, _)| (kind, "")).collect();
    for (kind, backlog) in
        [(DELIVER, alerts::backlog(app).await?), (SHIP, audit::ship::backlog(app).await?)]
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
