//! The process's writer. Changes that wait while a commit is under way share the next one,
//! since the disk's flush and the audit head are what limit throughput.

use std::any::Any;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use statekeep_error::{Error, Result};
use tokio::sync::{mpsc, oneshot};

use crate::pool::Pool;
use crate::transaction::Transaction;

const MAX_BATCH: usize = 32;
/// Frees the writer from a connection that has gone silent.
const BATCH_TIMEOUT: Duration = Duration::from_secs(120);

type Outcome = Result<Box<dyn Any + Send>>;

type Work = Box<dyn for<'t> FnOnce(&'t mut Transaction) -> BoxFuture<'t, Outcome> + Send>;

struct Change {
    subject: String,
    work: Work,
    reply: oneshot::Sender<Outcome>,
}

/// A queue per lane. Changes of one subject share a lane, and so keep their order.
#[derive(Clone)]
pub(super) struct Writer(Arc<[mpsc::Sender<Change>]>);

impl Writer {
    pub fn start(pool: &Pool, lanes: u32) -> Result<Self> {
        let lane = |_| {
            let (sender, queue) = mpsc::channel(1024);
            let runtime = tokio::runtime::Handle::current();
            let work = write_batches(pool.clone(), queue);
            match pool {
                // A whole transaction then runs with no change of thread.
                Pool::Sqlite(_) => drop(
                    std::thread::Builder::new()
                        .name("writer".into())
                        .spawn(move || runtime.block_on(work))
                        .map_err(Error::fault)?,
                ),
                Pool::Postgres(_) => drop(runtime.spawn(work)),
            }
            Ok(sender)
        };
        (0..lanes).map(lane).collect::<Result<_>>().map(Self)
    }

    pub async fn submit<T, F>(&self, subject: String, work: F) -> Result<T>
    where
        T: Send + 'static,
        F: for<'t> FnOnce(&'t mut Transaction) -> BoxFuture<'t, Result<T>> + Send + 'static,
    {
        let work: Work = Box::new(|tx| Box::pin(async move { Ok(Box::new(work(tx).await?) as _) }));
        let (reply, outcome) = oneshot::channel();
        let stopped = || Error::unavailable("the writer has stopped");
        let lane = BuildHasherDefault::<DefaultHasher>::default().hash_one(&subject) as usize
            % self.0.len();
        self.0[lane].send(Change { subject, work, reply }).await.map_err(|_| stopped())?;
        let value = outcome.await.map_err(|_| stopped())??;
        value
            .downcast()
            .map(|value| *value)
            .map_err(|_| Error::fault("the writer returned the wrong type"))
    }
}

async fn write_batches(pool: Pool, mut queue: mpsc::Receiver<Change>) {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, MAX_BATCH).await > 0 {
        // Every replica then takes row locks in the same order. The sort is stable.
        batch.sort_by(|a, b| a.subject.cmp(&b.subject));
        let (works, mut replies): (Vec<_>, Vec<_>) =
            batch.drain(..).map(|c| (c.work, c.reply)).unzip();
        let outcomes = match Transaction::begin_blocking(&pool).await {
            Ok(tx) => commit_guarded(tx, works).await,
            Err(error) => {
                // Those behind would each wait out the same time-out in turn.
                replies.extend(std::iter::from_fn(|| queue.try_recv().ok()).map(|c| c.reply));
                Err(error)
            }
        };
        let outcomes =
            outcomes.unwrap_or_else(|e| replies.iter().map(|_| Err(e.clone())).collect());
        for (reply, outcome) in replies.into_iter().zip(outcomes) {
            // A caller that has gone away needs no reply.
            let _ = reply.send(outcome);
        }
    }
}

async fn commit_guarded(tx: Transaction, works: Vec<Work>) -> Result<Vec<Outcome>> {
    tokio::time::timeout(BATCH_TIMEOUT, AssertUnwindSafe(commit(tx, works)).catch_unwind())
        .await
        .map_err(|_| Error::unavailable("a transaction timed out"))?
        .map_err(|_| Error::fault("a change panicked"))?
}

async fn commit(mut tx: Transaction, works: Vec<Work>) -> Result<Vec<Outcome>> {
    let shared = works.len() > 1;
    let mut outcomes = Vec::new();
    for work in works {
        outcomes.push(if shared { apart(&mut tx, work).await? } else { work(&mut tx).await });
    }
    if outcomes.iter().any(Result::is_ok) {
        tx.commit().await?;
    } else {
        // After some faults the database has rolled back already; the outcomes say more.
        let _ = tx.end("ROLLBACK").await;
    }
    Ok(outcomes)
}

/// Undoes a change that fails without undoing its neighbours.
async fn apart(tx: &mut Transaction, work: Work) -> Result<Outcome> {
    let events = tx.events.len();
    tx.script("SAVEPOINT change").await?;
    let outcome = work(tx).await;
    if let Err(error) = &outcome {
        tx.events.truncate(events);
        tx.script("ROLLBACK TO change").await.map_err(|_| Error::unavailable(error))?;
    }
    // The commit releases it; doing so here would cost a round trip.
    Ok(outcome)
}
