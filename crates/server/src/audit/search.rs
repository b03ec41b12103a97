//! Listing events.

use std::collections::BTreeSet;

use statekeep_api::{Code, Event, EventFilter, EventPage, Glob, Paging};
use statekeep_db::{Connection, Sql, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope, allows};
use strum::VariantArray;

use crate::app::App;
use crate::authorize::perform;
use crate::paging;
use crate::paging::Listed;
use crate::paging::narrowing::Narrowing;

const SERVER_ACTIONS: [&str; 16] = [
    "job.set-aside",
    "key.activate",
    "key.retire",
    "backup.restore",
    "backup.remove",
    "retention.schedule",
    "retention.remove",
    "secrets.found",
    "plan.void",
    "run.end",
    "run.violation",
    "lock.expire",
    "secrets.rewrite",
    "secrets.purged",
    "server.start",
    "policy.install",
];

pub const OUTCOMES: [&str; 4] = ["ok", "denied", "refused", "failed"];

impl Listed for Event {
    fn cursor(&self) -> String {
        self.seq.to_string()
    }
}

/// As the index `audit_by_action` has it.
const IS_RARE: &str =
    "AND action NOT IN ('state.read', 'state.write', 'lock.acquire', 'lock.release')";

/// The actions that have this name, group or verb.
fn actions(text: &str) -> BTreeSet<&'static str> {
    let all =
        Operation::VARIANTS.iter().map(|operation| operation.rule().action).chain(SERVER_ACTIONS);
    all.filter(|action| *action == text || action.split('.').any(|part| part == text)).collect()
}

fn events() -> Sql {
    sql("SELECT seq, body FROM audit_events WHERE TRUE")
}

fn with_action(query: Sql, text: &str) -> Sql {
    let actions = actions(text);
    let is_rare = !actions.iter().any(|action| IS_RARE.contains(&format!("'{action}'")));
    query.push("AND action IN").list(actions).push(if is_rare { IS_RARE } else { "" })
}

pub(super) async fn latest(db: &mut Connection, operation: Operation) -> Result<Option<Event>> {
    with_action(events(), operation.rule().action)
        .push("AND outcome = 'ok' ORDER BY seq DESC LIMIT 1")
        .optional(db)
        .await
}

fn is_by_seq(filter: &EventFilter) -> bool {
    filter.since.or(filter.until).is_none()
}

fn select(filter: &EventFilter, in_folder: Sql, before: Option<i64>) -> Sql {
    let who = filter.actor.as_ref();
    let outcome = filter.outcome.as_deref();
    let query = filter
        .action
        .iter()
        .fold(in_folder, |query, action| with_action(query, action))
        .with("AND actor = ?", who.filter(|who| !who.contains(':')))
        .with("AND ? IN (actor, principal)", who.filter(|who| who.contains(':')))
        .with("AND outcome = ?", outcome)
        .push(if outcome.is_some_and(|it| it != "ok") { "AND outcome <> 'ok'" } else { "" })
        .with("AND time >= ?", filter.since)
        .with("AND time < ?", filter.until);
    // Going by time lets one index both find the events and order them.
    match is_by_seq(filter) {
        false => query
            .with("AND (time, seq) < (SELECT time, seq FROM audit_events WHERE seq = ?)", before)
            .push("ORDER BY time DESC, seq DESC"),
        true => query.with("AND seq < ?", before).push("ORDER BY seq DESC"),
    }
}

fn check(filter: &EventFilter) -> Result<()> {
    let problem = if filter.action.as_ref().is_some_and(|text| actions(text).is_empty()) {
        "no action has that name; give a whole one such as state.write, a group such as state, or a verb such as write"
    } else if !filter.outcome.as_ref().is_none_or(|outcome| OUTCOMES.contains(&outcome.as_str())) {
        "an outcome is ok, denied, refused or failed"
    } else if filter.actor.as_ref().is_some_and(|actor| actor.contains(char::is_control)) {
        "an actor is a name or a principal"
    } else {
        return Ok(());
    };
    Err(Error::invalid(Code::BadFilter, problem))
}

/// Newest first. Events on no path are shown only to those who may audit every path.
pub async fn list(
    app: &App,
    actor: &Actor,
    filter: EventFilter,
    paging: Paging,
) -> Result<EventPage> {
    let glob = filter.path.as_ref();
    let keep = |event: &Event| match &event.path {
        Some(path) => {
            paging::matches(glob, path) && allows(actor, Operation::ListEvents, Scope::Path(path))
        }
        None => glob.is_none() && allows(actor, Operation::ListEvents, Scope::Everywhere),
    };
    let page = async {
        check(&filter)?;
        let folder = glob.cloned().or_else(|| paging::reach(actor, Operation::ListEvents));
        let narrowing =
            Narrowing::of_events(&app.store, folder.as_ref(), is_by_seq(&filter)).await?;
        let query = |before: Option<&str>| {
            Ok(select(&filter, narrowing.apply(events()), paging::number(before)?))
        };
        let mut page: EventPage = paging::page(&app.store, paging, query, keep).await?;
        page.events.iter_mut().for_each(|event| count_other_paths(event, actor));
        Ok(page)
    };
    let named = glob.and_then(Glob::exact);
    perform(app, actor, Operation::ListEvents, Scope::of_list(named.as_ref()), page).await
}

/// A break-glass names the upstreams that it opens, on which the viewer need have no role.
fn count_other_paths(event: &mut Event, viewer: &Actor) {
    let Some(grants) = event.details.get_mut("upstreams").and_then(|it| it.as_array_mut()) else {
        return;
    };
    let path_of = |grant: &serde_json::Value| grant.as_str()?.split_once(':')?.1.parse().ok();
    let others =
        grants.extract_if(.., |it| !path_of(it).is_some_and(|it| viewer.has_role_on(&it))).count();
    event.details.extend((others > 0).then(|| ("other_upstreams".into(), others.into())));
}

/// The caller's own refusals in one session, oldest first. Terraform shows only their status.
pub async fn refusals(
    app: &App,
    actor: &Actor,
    session: String,
    paging: Paging,
) -> Result<EventPage> {
    let query = |after: Option<&str>| {
        Ok(sql("SELECT seq, body FROM audit_events
                WHERE session = $1 AND outcome <> 'ok' AND principal = $2 AND seq > $3 ORDER BY seq")
        .bind(session.replace('\0', ""))
        .bind(&actor.principal)
        .bind(paging::number(after)?.unwrap_or(0)))
    };
    let page = paging::page(&app.store, paging, query, |_| true);
    perform(app, actor, Operation::FollowRun, Scope::Anywhere, page).await
}
