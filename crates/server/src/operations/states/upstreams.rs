//! The states that a state reads through `terraform_remote_state`.
//!
//! A state's own word is not enough: whoever can write one could name any path in it. So an
//! upstream counts only as far as a recent run was seen to read it, or the caller operates it too.

use std::collections::BTreeMap;

use statekeep_api::{Grant, Role, StatePath, Time};
use statekeep_db::{from_row, sql};
use statekeep_error::Result;
use statekeep_formats::state::remote_state_addresses;
use statekeep_policy::{Actor, Operation, Scope, granted};
use tokio::task::spawn_blocking;

use crate::app::App;
use crate::history::versions;
use crate::states::State;
use crate::states::links::upstream;

/// From the most to the least.
const READS: [(Operation, Role); 3] = [
    (Operation::ReadCurrent, Role::Read),
    (Operation::ReadSensitiveOutputs, Role::SensitiveOutputs),
    (Operation::ReadOutputs, Role::Outputs),
];

/// A read by the holder of one of a path's latest locks, while it held that lock.
struct Read {
    path: StatePath,
    action: String,
    /// By the very `run` that held it. Otherwise it may be another job of the same principal.
    is_same_run: bool,
}

from_row!(Read { path, action, is_same_run });

async fn reads_under_locks(app: &App, path: &StatePath) -> Result<Vec<Read>> {
    let query = sql(
        "SELECT DISTINCT e.path, e.action, coalesce(e.session = l.session, FALSE) AS is_same_run
        FROM (SELECT * FROM locks WHERE path = $1 ORDER BY acquired_at DESC LIMIT 100) AS l
        JOIN audit_events e ON e.principal = l.principal
            AND e.time BETWEEN l.acquired_at AND coalesce(l.ended_at, $2)
        WHERE e.path <> $1 AND e.outcome = 'ok' AND l.provenance NOT LIKE '%\"break_glass\":%'
            AND e.action IN ('state.read', 'outputs.read', 'outputs.sensitive')",
    );
    query.bind(path).bind(Time::now()).all(&mut app.store.read().await?).await
}

/// `None` if the state cannot be read.
async fn addresses_in(app: &App, path: &StatePath) -> Result<Option<Vec<String>>> {
    let state = State::find(&mut app.store.read().await?, path).await?;
    let Some((state, number)) = state.as_ref().and_then(|state| Some((state, state.current()?)))
    else {
        return Ok(Some(Vec::new()));
    };
    match versions::open(app, state, number).await {
        Ok(content) => Ok(spawn_blocking(move || remote_state_addresses(&content)).await?.ok()),
        Err(error) if error.is_damage() => Ok(None),
        Err(error) => Err(error),
    }
}

pub struct Upstreams {
    pub granted: Vec<Grant>,
    pub withheld: Vec<StatePath>,
    pub are_known: bool,
}

impl Upstreams {
    pub async fn of(app: &App, actor: &Actor, path: &StatePath) -> Result<Self> {
        let addresses = addresses_in(app, path).await?;
        let reads = reads_under_locks(app, path).await?;
        let in_state = addresses.iter().flatten().filter_map(|address| upstream(address));
        // A killed apply may have read one that the state does not name yet.
        let in_runs = (reads.iter().filter(|read| read.is_same_run))
            .map(|read| (read.path.clone(), read.action == Operation::ReadCurrent.rule().action));
        let mut named = BTreeMap::<StatePath, bool>::new();
        for (upstream, whole) in in_state.chain(in_runs).filter(|(upstream, _)| upstream != path) {
            *named.entry(upstream).or_default() |= whole;
        }
        let mut found =
            Self { granted: Vec::new(), withheld: Vec::new(), are_known: addresses.is_some() };
        for (upstream, whole) in named {
            let operates = granted(&actor.grants, Operation::BreakGlass, Scope::Path(&upstream));
            let is_due = |(operation, _): &&(Operation, Role)| {
                operates
                    || reads
                        .iter()
                        .any(|it| it.path == upstream && it.action == operation.rule().action)
            };
            match READS.iter().skip(usize::from(!whole)).find(is_due) {
                Some((_, role)) => {
                    found.granted.push(Grant { role: *role, paths: (&upstream).into() })
                }
                None => found.withheld.push(upstream),
            }
        }
        Ok(found)
    }
}
