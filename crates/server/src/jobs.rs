//! Durable background work. A job is leased to one server at a time and runs at least once, so
//! its work must be safe to repeat.

use std::time::Duration;

use statekeep_api::Time;

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::{break_glass, credentials};
use crate::store::{Sql, Store, Transaction, change, columns, from_row, insert, sql};
use crate::{audit, plans, secrets};

/// A job that takes longer may be started again on another replica.
const LEASE: Duration = Duration::from_secs(60);
const LONGEST_BACKOFF_SECONDS: u64 = 3600;

pub(crate) const CHECKPOINT: &str = "audit-checkpoint";
pub(crate) const SCAN: &str = "scan";
pub(crate) const PURGE: &str = "purge";
pub(crate) const EXPIRE_PLANS: &str = "expire-plans";
pub(crate) const CLOSE_BREAK_GLASS: &str = "close-break-glass";
pub(crate) const SWEEP_CREDENTIALS: &str = "sweep-credentials";

#[derive(Clone, Debug)]
pub struct Job {
    pub kind: String,
    pub subject: String,
    pub attempts: i64,
    run_at: Time,
}

from_row!(Job { kind, subject, attempts, run_at });

/// Commits with the change that calls for it, whose subject it must share. A job that is queued
/// already is moved to the new time; one that is running will run again.
pub async fn enqueue(
    tx: &mut Transaction,
    kind: &str,
    subject: &str,
    wait: Duration,
) -> Result<()> {
    let row =
        columns! { kind: kind, subject: subject, run_at: Time::now().plus(wait), attempts: 0 };
    insert("jobs", row)
        .push("ON CONFLICT (kind, subject) DO UPDATE SET run_at = excluded.run_at")
        .execute(tx)
        .await
        .map(drop)
}

/// Leases the job that has been due longest.
pub async fn claim(store: &Store, lease: Duration) -> Result<Option<Job>> {
    let due =
        sql("SELECT * FROM jobs WHERE run_at <= $1 ORDER BY run_at LIMIT 1").bind(Time::now());
    let Some(job) = due.optional::<Job>(&mut store.read().await?).await? else { return Ok(None) };
    let leased = Job { attempts: job.attempts + 1, run_at: Time::now().plus(lease), ..job.clone() };
    Ok(reschedule(store, job, &leased, None).await?.then_some(leased))
}

/// `Ok(Some(wait))` runs the job again later, `Ok(None)` ends it, and an error retries it.
pub async fn settle(store: &Store, job: Job, outcome: Result<Option<Duration>>) -> Result<()> {
    let (wait, attempts, error) = match outcome {
        Ok(Some(wait)) => (wait, 0, None),
        Ok(None) => return apply(store, job, sql("DELETE FROM jobs")).await.map(drop),
        Err(error) => {
            let seconds = (1 << job.attempts.clamp(0, 12)).min(LONGEST_BACKOFF_SECONDS);
            (Duration::from_secs(seconds), job.attempts, Some(error.to_string()))
        }
    };
    let next = Job { attempts, run_at: Time::now().plus(wait), ..job.clone() };
    reschedule(store, job, &next, error).await.map(drop)
}

async fn reschedule(store: &Store, job: Job, next: &Job, error: Option<String>) -> Result<bool> {
    let update = sql("UPDATE jobs SET run_at = $1, attempts = $2, last_error = $3");
    apply(store, job, update.bind(next.run_at).bind(next.attempts).bind(&error)).await
}

/// Changes the job's row only if no other server has leased it since it was read.
async fn apply(store: &Store, job: Job, statement: Sql) -> Result<bool> {
    let subject = job.subject.clone();
    let statement = statement
        .with("WHERE kind = ?", Some(job.kind))
        .with("AND subject = ?", Some(job.subject))
        .with("AND run_at = ?", Some(job.run_at));
    change!(store, subject, [], |tx| Ok(statement.execute(tx).await? == 1)).await
}

/// Runs one job, and returns whether there was one.
pub(crate) async fn run_next(app: &App) -> Result<bool> {
    let Some(job) = claim(&app.store, LEASE).await? else { return Ok(false) };
    let outcome = run(app, &job).await;
    if let Err(error) = &outcome {
        tracing::error!(kind = job.kind, attempts = job.attempts, %error, "a job failed");
    }
    settle(&app.store, job, outcome).await.map(|()| true)
}

/// Returns how long until the job is to run again, if it is.
async fn run(app: &App, job: &Job) -> Result<Option<Duration>> {
    let path = || job.subject.parse().map_err(Error::fault);
    match job.kind.as_str() {
        CHECKPOINT => audit::checkpoint(app).await.map(|()| Some(audit::CHECKPOINT_INTERVAL)),
        SCAN => secrets::scan_pending(app, &path()?).await.map(|()| None),
        PURGE => secrets::purge::resume(app, &path()?).await.map(|_| None),
        EXPIRE_PLANS => plans::expire(app, &path()?).await,
        CLOSE_BREAK_GLASS => break_glass::close_expired(app, &path()?).await,
        SWEEP_CREDENTIALS => credentials::sweep(app).await.map(Some),
        _ => Err(Error::fault("this release does not know the job's kind")),
    }
}
