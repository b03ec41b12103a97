//! The limit on wrong values in `secrets find`, each of which is a guess at a secret.

use std::time::Duration;

use statekeep_api::{Code, Time};
use statekeep_db::{Connection, Single, change, columns, insert, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::Actor;

use crate::app::App;

const MOST_IN_AN_HOUR: i64 = 100;
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// Values that count as wrong until they are shown to be right, so that no burst gets past.
pub struct Charge(String);

async fn within(db: &mut Connection, actor: &Actor, time: Duration) -> Result<i64> {
    let query = sql("SELECT CAST(coalesce(sum(count), 0) AS BIGINT) AS value FROM guesses
                     WHERE principal = $1 AND made_at BETWEEN $2 AND $3");
    let query = query.bind(&actor.principal).bind(Time::now().minus(time)).bind(Time::horizon());
    query.one(db).await.map(|Single(count)| count)
}

pub async fn charge(app: &App, actor: &Actor, count: usize) -> Result<Charge> {
    let id = statekeep_seal::random_hex::<16>()?;
    change!(app.store, actor.principal, [actor], |tx| {
        if within(tx, &actor, HOUR).await? >= MOST_IN_AN_HOUR {
            let message = format!(
                "{} has tried {MOST_IN_AN_HOUR} values within an hour that are no secrets; try again later",
                actor.name
            );
            return Err(Error::new(Kind::TooMany, Code::TooManyGuesses, message));
        }
        let old = sql("DELETE FROM guesses WHERE principal = $1 AND made_at < $2");
        old.bind(&actor.principal).bind(Time::now().minus(DAY)).execute(tx).await?;
        let row = columns! { id: &id, principal: &actor.principal, made_at: Time::now(), count: count as i64 };
        insert("guesses", row).execute(tx).await.map(|_| Charge(id))
    })
    .await
}

impl Charge {
    /// Takes back the values that were secrets, and returns the caller's wrong ones of the last day.
    pub async fn settle(self, app: &App, actor: &Actor, right: usize) -> Result<i64> {
        let update = sql("UPDATE guesses SET count = count - $1 WHERE id = $2");
        let update = update.bind(right as i64).bind(self.0);
        change!(app.store, actor.principal, [actor], |tx| {
            update.execute(tx).await?;
            within(tx, &actor, DAY).await
        })
        .await
    }
}
