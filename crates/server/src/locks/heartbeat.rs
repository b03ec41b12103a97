//! Signs of life from a lock's holder.

use std::time::Duration;

use statekeep_api::words::tidy;
use statekeep_api::{Heartbeat, Lock, StatePath, Time};
use statekeep_db::{Transaction, change, sql};
use statekeep_error::Result;
use statekeep_policy::Actor;

use super::held;
use crate::app::App;

/// Heartbeats that come faster than this are answered but not stored.
const RESOLUTION: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(250);

/// Returns how many locks the session holds.
pub async fn note_heartbeat(app: &App, actor: &Actor, beat: Heartbeat) -> Result<usize> {
    let query =
        sql("SELECT * FROM locks WHERE ended_at IS NULL AND principal = $1 AND session = $2");
    let query = query.bind(&actor.principal).bind(tidy(&beat.session));
    let locks: Vec<Lock> = query.all(&mut app.store.read().await?).await?;
    let is_due = |lock: &&Lock| {
        beat.last
            || lock.heartbeat_at.is_none_or(|time| time.age() >= RESOLUTION || time.is_ahead())
    };
    for lock in locks.iter().filter(is_due) {
        let update = sql("UPDATE locks SET heartbeat_at = $1 WHERE path = $2 AND id = $3");
        let update = update.bind((!beat.last).then(Time::now)).bind(&lock.path).bind(&lock.id);
        change!(app.store, lock.path, [], |tx| update.execute(tx).await).await?;
    }
    Ok(locks.len())
}

/// A holder that has just died still looks alive. This returns when it has sent another
/// heartbeat, or when its last one has stopped counting.
pub async fn await_sign_of_life(app: &App, path: &StatePath) -> Result<()> {
    let last_beat = async || {
        let lock = held(&mut app.store.read().await?, path).await?;
        Result::<_>::Ok(lock.filter(|lock| lock.alive).and_then(|lock| lock.heartbeat_at))
    };
    let first = last_beat().await?;
    while first.is_some() && last_beat().await? == first {
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

pub async fn note_write(tx: &mut Transaction, lock: &Lock) -> Result<()> {
    let update = sql("UPDATE locks SET written_at = $1 WHERE path = $2 AND id = $3");
    update.bind(Time::now()).bind(&lock.path).bind(&lock.id).execute(tx).await.map(drop)
}
