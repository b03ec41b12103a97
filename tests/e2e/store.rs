//! The writer and the job queue, below the level that requests reach.

use std::time::Duration;

use futures_util::future::join_all;
use statekeep_db::jobs::{claim, enqueue, settle};
use statekeep_db::{Single, Store, sql};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

on_both_databases!(a_failed_change_leaves_its_batch_alone, a_job_is_leased_to_one_worker);

#[tokio::main(flavor = "current_thread")]
async fn with_store(db: Db, test: impl AsyncFnOnce(&Store)) {
    let folder = tempfile::tempdir().unwrap();
    let store = Database::create(db, folder.path()).open().await;
    test(&store).await;
    store.close().await;
}

async fn subjects(store: &Store) -> Vec<String> {
    let rows = sql("SELECT subject AS value FROM jobs ORDER BY 1")
        .all(&mut store.read().await.unwrap())
        .await;
    rows.unwrap().into_iter().map(|Single(subject)| subject).collect()
}

fn a_failed_change_leaves_its_batch_alone(db: Db) {
    with_store(db, async |store| {
        let change = |name: &'static str| {
            store.change("one subject", move |tx| {
                Box::pin(async move {
                    enqueue(tx, "test", name, Duration::ZERO).await?;
                    match name {
                        "fails" => sql("SELECT * FROM missing").execute(tx).await.map(drop),
                        "panics" => panic!("on purpose"),
                        "slow" => {
                            tokio::time::sleep(Duration::from_millis(200)).await;
                            Ok(())
                        }
                        _ => Ok(()),
                    }
                })
            })
        };
        // The others queue behind the first, or share its batch.
        let outcomes = join_all(["slow", "a", "fails", "z"].map(change)).await;
        assert_eq!(
            outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
            [true, true, false, true]
        );
        assert!(change("fails").await.is_err() && change("panics").await.is_err());
        change("later").await.unwrap();
        assert_eq!(subjects(store).await, ["a", "later", "slow", "z"]);
    });
}

fn a_job_is_leased_to_one_worker(db: Db) {
    with_store(db, async |store| {
        for _ in 0..2 {
            store
                .change("", |tx| Box::pin(enqueue(tx, "test", "a", Duration::ZERO)))
                .await
                .unwrap();
        }
        // The lease of a worker that died has run out; its late report counts for nothing.
        let abandoned = claim(store, Duration::ZERO).await.unwrap().unwrap();
        let claims = join_all((0..6).map(|_| claim(store, HOUR))).await;
        let mut winners: Vec<_> = claims.into_iter().filter_map(Result::unwrap).collect();
        assert_eq!(winners.len(), 1);
        settle(store, abandoned, Ok(None)).await.unwrap();
        assert_eq!(subjects(store).await, ["a"]);

        let job = winners.remove(0);
        assert_eq!(job.attempts, 2);
        let failure = sql("SELECT * FROM missing")
            .execute(&mut store.read().await.unwrap())
            .await
            .unwrap_err();
        settle(store, job, Err(failure)).await.unwrap();
        let failing = sql("UPDATE jobs SET run_at = 0 WHERE last_error IS NOT NULL");
        assert_eq!(store.change("", |tx| Box::pin(failing.execute(tx))).await.unwrap(), 1);

        let retried = claim(store, HOUR).await.unwrap().unwrap();
        settle(store, retried, Ok(Some(Duration::ZERO))).await.unwrap();
        let repeated = claim(store, HOUR).await.unwrap().unwrap();
        assert_eq!(repeated.attempts, 1);
        settle(store, repeated, Ok(None)).await.unwrap();
        assert!(subjects(store).await.is_empty());
    });
}
