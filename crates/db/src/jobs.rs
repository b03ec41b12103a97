//! Durable background work. A job is leased to one server at a time and runs at least once, so
//! its work must be safe to repeat.

use std::time::Duration;

use statekeep_api::Time;
use statekeep_error::Result;

use crate::row::Single;
use crate::sql::{Connection, Sql, insert, sql};
use crate::transaction::Transaction;
use crate::{Store, change, columns, from_row};

const LONGEST_BACKOFF_SECONDS: u64 = 600;
pub const ROTATE: &str = "rotate-key";
pub const RETAIN: &str = "retention";
pub const BACKUP: &str = "backup";
pub const REHEARSE: &str = "rehearse";
pub const DELIVER: &str = "deliver-alerts";
pub const SHIP: &str = "ship-audit";
pub const CHECKPOINT: &str = "audit-checkpoint";
pub const SCAN: &str = "scan";
pub const LOOK_BACK: &str = "look-back";
pub const PURGE: &str = "purge";
pub const EXPIRE_PLANS: &str = "expire-plans";
pub const CLOSE_BREAK_GLASS: &str = "close-break-glass";
pub const SWEEP_CREDENTIALS: &str = "sweep-credentials";

#[derive(Clone, Debug)]
pub struct Job {
    pub kind: String,
    pub subject: String,
    pub attempts: i64,
    pub run_at: Time,
    /// The attempts in a row that never ended, this one included.
    pub deaths: i64,
    pub last_error: Option<String>,
}

from_row!(Job { kind, subject, attempts, run_at, deaths, last_error });

/// Commits with the change that calls for it, whose subject it must share. A job that is queued
/// already is moved to the new time; one that is running will run again.
pub async fn enqueue(
    tx: &mut Transaction,
    kind: &str,
    subject: &str,
    wait: Duration,
) -> Result<()> {
    let moved = "ON CONFLICT (kind, subject) DO UPDATE SET run_at = excluded.run_at, scheduled_at = excluded.scheduled_at";
    new_job(kind, subject, wait).push(moved).execute(tx).await.map(drop)
}

fn new_job(kind: &str, subject: &str, wait: Duration) -> Sql {
    let now = Time::now();
    insert(
        "jobs",
        columns! { kind: kind, subject: subject, scheduled_at: now, run_at: now.plus(wait), attempts: 0 },
    )
}

/// Leases the job that has been due longest.
pub async fn claim(store: &Store, lease: Duration) -> Result<Option<Job>> {
    claim_outside(store, lease, [].iter()).await
}

pub async fn claim_outside(
    store: &Store,
    lease: Duration,
    busy_groups: impl Iterator<Item = &String>,
) -> Result<Option<Job>> {
    // A job that was scheduled while the clock was ahead would otherwise wait for that date.
    let due = sql("SELECT * FROM jobs WHERE (run_at <= $1 OR scheduled_at > $2)");
    let due = busy_groups.fold(due.bind(Time::now()).bind(Time::horizon()), |due, group| {
        due.with("AND ? NOT IN (kind, kind || '/' || subject)", Some(group))
    });
    match due.push("ORDER BY run_at LIMIT 1").optional::<Job>(&mut store.read().await?).await? {
        Some(job) => {
            let claimed = Job { attempts: job.attempts + 1, deaths: job.deaths + 1, ..job };
            extend(store, &claimed, lease).await
        }
        None => Ok(None),
    }
}

/// `None` if another server has it now.
pub async fn extend(store: &Store, job: &Job, lease: Duration) -> Result<Option<Job>> {
    let leased = Job { run_at: Time::now().plus(lease), ..job.clone() };
    let update = sql("UPDATE jobs SET run_at = $1, scheduled_at = $2, attempts = $3, deaths = $4, last_error = $5")
        .bind(leased.run_at).bind(Time::now()).bind(leased.attempts).bind(leased.deaths).bind(&leased.last_error);
    Ok(apply(store, job.clone(), update).await?.then_some(leased))
}

/// `Ok(Some(wait))` runs the job again later, `Ok(None)` ends it, and an error retries it.
pub async fn settle(store: &Store, job: Job, outcome: Result<Option<Duration>>) -> Result<()> {
    let (wait, attempts, error) = match outcome {
        Ok(Some(wait)) => (wait, 0, None),
        Ok(None) if apply(store, job.clone(), sql("DELETE FROM jobs")).await? => return Ok(()),
        // It was queued again meanwhile.
        Ok(None) => return forgive(store, &job).await,
        Err(error) => {
            let seconds = (1 << job.attempts.clamp(0, 12)).min(LONGEST_BACKOFF_SECONDS);
            (Duration::from_secs(seconds), job.attempts, Some(error.to_string()))
        }
    };
    let settled = Job { attempts, deaths: 0, last_error: error, ..job };
    match extend(store, &settled, wait).await? {
        Some(_) => Ok(()),
        None => forgive(store, &settled).await,
    }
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

/// Queues a job that is not queued. One that waits for a retry keeps waiting.
pub async fn ensure(store: &Store, kind: &'static str, subject: &str) -> Result<()> {
    let queued =
        sql("SELECT * FROM jobs WHERE kind = $1 AND subject = $2").bind(kind).bind(subject);
    if queued.optional::<Job>(&mut store.read().await?).await?.is_some() {
        return Ok(());
    }
    let add = new_job(kind, subject, Duration::ZERO).push("ON CONFLICT DO NOTHING");
    change!(store, subject, [], |tx| add.execute(tx).await.map(drop)).await
}

/// Has the job tried now, unless it is running well.
pub async fn hasten(store: &Store, kind: &'static str) -> Result<()> {
    let sooner = "ON CONFLICT (kind, subject) DO UPDATE SET run_at = excluded.run_at WHERE jobs.last_error IS NOT NULL";
    let add = new_job(kind, "", Duration::ZERO).push(sooner);
    change!(store, "", [], |tx| add.execute(tx).await.map(drop)).await
}

/// After a start, since a new configuration may be what they lacked.
pub async fn retry_failing(store: &Store) -> Result<()> {
    let failing: Vec<Job> = sql("SELECT * FROM jobs WHERE last_error IS NOT NULL")
        .all(&mut store.read().await?)
        .await?;
    for job in failing.into_iter().filter(|job| !is_set_aside(job)) {
        extend(store, &Job { attempts: 0, ..job }, Duration::ZERO).await?;
    }
    Ok(())
}

pub async fn last_error(db: &mut Connection, kind: &str) -> Result<Option<String>> {
    let query = sql("SELECT max(last_error) AS value FROM jobs WHERE kind = $1");
    query.bind(kind).one(db).await.map(|Single(error)| error)
}

pub const SET_ASIDE: &str =
    "the server died each time that this job ran, so it is set aside for now";

pub fn is_set_aside(job: &Job) -> bool {
    job.last_error.as_deref() == Some(SET_ASIDE)
}

/// For a job that has ended, or that an orderly stop has cut short.
pub async fn forgive(store: &Store, job: &Job) -> Result<()> {
    let update = sql("UPDATE jobs SET deaths = 0 WHERE kind = $1 AND subject = $2");
    let update = update.bind(&job.kind).bind(&job.subject);
    change!(store, job.subject, [], |tx| update.execute(tx).await.map(drop)).await
}
