//! Ages that a wrong clock cannot inflate, for the decisions that remove something.
//!
//! Servers compare the wall clock with their own monotonic one. Wall time that no server saw pass,
//! because the clock jumped or all of them were down, is stored as a gap and does not count.

use std::ops::Range;
use std::time::{Duration, Instant};

use statekeep_api::Time;
use statekeep_db::{Single, Store, Transaction, change, columns, from_row, insert, sql};
use statekeep_error::Result;
use tokio::sync::Mutex;

/// How often an idle server looks, and so how much running time a restart can lose.
const INTERVAL: Duration = Duration::from_secs(60);
/// The two clocks are read a moment apart, and a time service nudges one of them.
const TOLERANCE: Duration = Duration::from_secs(2);

/// Remembers when this process last stored what the wall clock said, by both clocks.
pub struct Clock(Mutex<(Instant, Time)>);

struct Gap {
    starts_at: Time,
    ends_at: Time,
}

from_row!(Gap { starts_at, ends_at });

/// One reading of the clock. Take every age of a decision from the same reading.
#[derive(Clone)]
pub struct Reading {
    now: Time,
    /// Newest first.
    gaps: Vec<Range<Time>>,
}

impl Reading {
    /// The latest time that is surely `age` ago.
    pub fn ago(&self, age: Duration) -> Time {
        let mut time = self.now.minus(age);
        for gap in &self.gaps {
            if time < gap.end && gap.start < self.now {
                time = time.minus(gap.end.min(self.now).since(gap.start));
            }
        }
        time
    }

    pub fn is_older(&self, time: Time, age: Duration) -> bool {
        time <= self.ago(age)
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), Time::now())))
    }
}

impl Clock {
    pub async fn read(&self, store: &Store) -> Result<Reading> {
        let mut last_look = self.0.lock().await;
        let (since, _) = *last_look;
        let (reading, looked) =
            change!(store, "server:clock", [], |tx| look(tx, since).await).await?;
        *last_look = (looked, reading.now);
        Ok(reading)
    }

    /// Shows that the time since the last look has really passed, if that is due. A jump is stored
    /// at once, since what is written meanwhile has the wrong time.
    pub async fn tick(&self, store: &Store) -> Result<()> {
        let (looked, said) = *self.0.lock().await;
        let expected = said.plus(looked.elapsed());
        let is_on_time =
            (expected.minus(TOLERANCE)..expected.plus(TOLERANCE)).contains(&Time::now());
        if !is_on_time || looked.elapsed() >= INTERVAL {
            self.read(store).await?;
        }
        Ok(())
    }
}

async fn look(tx: &mut Transaction, last_look: Instant) -> Result<(Reading, Instant)> {
    let seen = sql("SELECT coalesce(clock_seen_at, created_at) AS value FROM store");
    let Single::<Time>(seen) = seen.for_update(tx).one(tx).await?;
    let (now, looked) = (Time::now(), Instant::now());
    let expected = seen.plus(looked - last_look);
    if now > expected.plus(TOLERANCE) {
        insert("clock_gaps", columns! { starts_at: expected, ends_at: now })
            .push("ON CONFLICT (starts_at) DO UPDATE SET ends_at = excluded.ends_at")
            .execute(tx)
            .await?;
    } else if now < seen {
        // The clock was put back, so what lies ahead of it is yet to pass.
        for statement in [
            "DELETE FROM clock_gaps WHERE starts_at >= $1",
            "UPDATE clock_gaps SET ends_at = $1 WHERE ends_at > $1",
        ] {
            sql(statement).bind(now).execute(tx).await?;
        }
    }
    crate::instance::note_clock(tx, now).await?;
    let gaps: Vec<Gap> = sql("SELECT * FROM clock_gaps ORDER BY starts_at DESC").all(tx).await?;
    let gaps = gaps.into_iter().map(|gap| gap.starts_at..gap.ends_at).collect();
    Ok((Reading { now, gaps }, looked))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_in_a_gap_does_not_count() {
        let at = |seconds: i64| Time::from(seconds * 1_000_000);
        let reading = Reading { now: at(1000), gaps: vec![at(500)..at(990), at(100)..at(400)] };
        for (age, expected) in [(0, 1000), (10, 990), (11, 499), (110, 400), (111, 99)] {
            assert_eq!(reading.ago(Duration::from_secs(age)), at(expected), "{age}");
        }
    }
}
