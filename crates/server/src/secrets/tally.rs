//! How many secrets each path holds and has held. Scans keep these counts, so no report is opened.

use std::collections::BTreeMap;

use statekeep_api::{Glob, Paging, StatePath, Time};
use statekeep_db::{Single, Transaction, columns, from_row, insert, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope, allows};
use statekeep_seal::random_hex;

use crate::app::App;
use crate::authorize::perform;
use crate::paging;
use crate::paging::{Rows, listed_by_path};
use crate::states::LockedState;

pub const DAY_MICROS: i64 = 86_400_000_000;

pub struct Tally {
    pub path: StatePath,
    /// In the latest version that could be read.
    pub live: i64,
    pub ever: i64,
    pub has_unscanned: bool,
}

from_row!(Tally { path, live, ever, has_unscanned });

listed_by_path!(Tally);

pub(super) async fn live(tx: &mut Transaction, path: &StatePath) -> Result<i64> {
    let query = sql("SELECT live_secrets AS value FROM states WHERE path = $1").bind(path);
    query.one(tx).await.map(|Single(live)| live)
}

pub async fn set_live(
    tx: &mut Transaction,
    state: &LockedState,
    live: i64,
    since: Time,
) -> Result<()> {
    let path = &state.path;
    let before = self::live(tx, path).await?;
    if live != before {
        state.set_live_secrets(tx, live).await?;
        let day = since.min(Time::now()).micros().div_euclid(DAY_MICROS);
        insert("secret_changes", columns! { path: path, day: day, change: live - before })
            .push("ON CONFLICT (path, day) DO UPDATE SET change = secret_changes.change + excluded.change")
            .execute(tx)
            .await?;
        add_to_total(tx, day, live - before).await?;
    }
    Ok(())
}

/// It waits for no other transaction, which may in turn be waiting for one of this one's states.
async fn add_to_total(tx: &mut Transaction, day: i64, change: i64) -> Result<()> {
    let free = sql("SELECT id AS value FROM secret_totals WHERE day = $1 LIMIT 1").bind(day);
    let id = match free.for_update_if_free(tx).optional(tx).await? {
        Some(Single(id)) => id,
        None => random_hex::<8>()?,
    };
    insert("secret_totals", columns! { day: day, id: id, change: change })
        .push("ON CONFLICT (day, id) DO UPDATE SET change = secret_totals.change + excluded.change")
        .execute(tx)
        .await
        .map(drop)
}

/// The paths on which a scan has found a secret or something that it could not read.
pub async fn list(
    app: &App,
    actor: &Actor,
    glob: Option<&Glob>,
    only_live: bool,
    paging: Paging,
) -> Result<Rows<Tally>> {
    let reach = paging::reach(actor, Operation::ListSecrets);
    let query = |after: Option<&str>| {
        let states = sql("SELECT path, live_secrets AS live,
            has_unscanned AND EXISTS (SELECT 1 FROM scans s WHERE s.path = states.path AND NOT complete
                AND (shelf = 'version' AND number >= first_version OR shelf = 'quarantined' AND EXISTS (
                    SELECT 1 FROM quarantine q WHERE q.path = s.path AND id = number AND status = 'pending'))
            ) AS has_unscanned,
            (SELECT count(*) FROM secrets WHERE secrets.path = states.path) AS ever
            FROM states WHERE has_findings");
        let states = states.push(if only_live { "AND live_secrets > 0" } else { "" });
        Ok(paging::within(states, glob.or(reach.as_ref()))
            .with("AND path > ?", after)
            .push("ORDER BY path"))
    };
    paging::page_of_paths(app, actor, Operation::ListSecrets, glob, paging, query).await
}

struct DayChange {
    path: Option<StatePath>,
    day: i64,
    change: i64,
}

from_row!(DayChange { path, day, change });

/// The number of live secrets from each day on which it changed, by days since 1970.
pub async fn over_time(app: &App, actor: &Actor, glob: Option<&Glob>) -> Result<Vec<(i64, i64)>> {
    let operation = Operation::ListSecrets;
    let named = glob.and_then(Glob::exact);
    perform(app, actor, operation, Scope::of_list(named.as_ref()), async {
        let reach = paging::reach(actor, operation);
        let query = match glob.is_none() && allows(actor, operation, Scope::Everywhere) {
            true => sql("SELECT CAST(NULL AS TEXT) AS path, day, change FROM secret_totals"),
            false => paging::within(
                sql("SELECT * FROM secret_changes WHERE TRUE"),
                glob.or(reach.as_ref()),
            ),
        };
        let counts = |path: &StatePath| {
            paging::matches(glob, path) && allows(actor, operation, Scope::Path(path))
        };
        let mut by_day = BTreeMap::<i64, i64>::new();
        for DayChange { path, day, change } in query.all(&mut app.store.read().await?).await? {
            if path.as_ref().is_none_or(counts) {
                *by_day.entry(day).or_default() += change;
            }
        }
        let running = |total: &mut i64, (day, change): (i64, i64)| {
            *total += change;
            Some((day, *total))
        };
        Ok(by_day.into_iter().scan(0, running).collect())
    })
    .await
}
