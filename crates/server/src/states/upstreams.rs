//! The states that a state reads through `terraform_remote_state`.
//!
//! A state's own word is not enough: whoever can write one could name any path in it. So an
//! upstream counts only as far as a recent run was seen to read it, or the caller operates it too.

use std::collections::BTreeMap;

use statekeep_api::{Grant, Role, StatePath, Time};
use statekeep_formats::state::remote_state_addresses;

use super::{State, versions};
use crate::app::App;
use crate::error::Result;
use crate::identity::Actor;
use crate::policy::{Operation, Scope, granted};
use crate::store::{Single, sql};

/// From the most to the least.
const READS: [(Operation, Role); 3] = [
    (Operation::ReadCurrent, Role::Read),
    (Operation::ReadSensitiveOutputs, Role::SensitiveOutputs),
    (Operation::ReadOutputs, Role::Outputs),
];

/// The path in an address, and whether the whole state is read there.
fn upstream(address: &str) -> Option<(StatePath, bool)> {
    let url = reqwest::Url::parse(address).ok()?;
    let routes = [("/state/", true), ("/outputs/", false)];
    let found =
        routes.iter().filter_map(|(route, whole)| Some((url.path().split_once(route)?, *whole)));
    let ((_, path), whole) = found.min_by_key(|((before, _), _)| before.len())?;
    Some((path.parse().ok()?, whole))
}

/// What the holders of the path's latest locks did to `upstream` while they held them.
async fn seen_reads(app: &App, path: &StatePath, upstream: &StatePath) -> Result<Vec<String>> {
    let query = sql("SELECT DISTINCT e.action AS value
        FROM (SELECT * FROM locks WHERE path = $1 AND break_glass IS NULL
              ORDER BY acquired_at DESC LIMIT 100) AS l
        JOIN audit_events e ON e.principal = l.principal
            AND e.time BETWEEN l.acquired_at AND coalesce(l.ended_at, $3)
        WHERE e.path = $2 AND e.outcome = 'ok'");
    let query = query.bind(path).bind(upstream).bind(Time::now());
    let actions = query.all(&mut app.store.read().await?).await?;
    Ok(actions.into_iter().map(|Single(action)| action).collect())
}

/// What to grant and what to withhold; `None` if the state cannot be read.
pub async fn of(
    app: &App,
    actor: &Actor,
    path: &StatePath,
) -> Result<Option<(Vec<Grant>, Vec<StatePath>)>> {
    let state = State::find(&mut app.store.read().await?, path).await?;
    let Some((state, number)) = state.as_ref().and_then(|state| Some((state, state.current()?)))
    else {
        return Ok(Some(Default::default()));
    };
    let content = match versions::open(app, state, number).await {
        Err(error) if error.is_damage() => return Ok(None),
        other => other?,
    };
    let addresses = tokio::task::spawn_blocking(move || remote_state_addresses(&content)).await?;
    let Ok(addresses) = addresses else { return Ok(None) };
    let mut named = BTreeMap::<StatePath, bool>::new();
    for (upstream, whole) in addresses.iter().filter_map(|address| upstream(address)) {
        *named.entry(upstream).or_default() |= whole;
    }
    named.remove(path);

    let (mut grants, mut withheld) = (Vec::new(), Vec::new());
    for (upstream, whole) in named {
        let operates = granted(&actor.grants, Operation::BreakGlass, Scope::Path(&upstream));
        let seen = if operates { Vec::new() } else { seen_reads(app, path, &upstream).await? };
        let is_due = |(operation, _): &&(Operation, Role)| {
            operates || seen.iter().any(|action| action == operation.rule().action)
        };
        match READS.iter().skip(usize::from(!whole)).find(is_due) {
            Some((_, role)) => grants.push(Grant { role: *role, paths: (&upstream).into() }),
            None => withheld.push(upstream),
        }
    }
    Ok(Some((grants, withheld)))
}
