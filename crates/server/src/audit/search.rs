//! Listing events.

use statekeep_api::{Event, EventFilter, EventPage, Glob, Paging};

use strum::VariantArray;

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::paging::{self, Listed};
use crate::policy::{Operation, Scope, allows, perform};
use crate::store::{FromRow, Row, sql};

const SERVER_ACTIONS: [&str; 15] = [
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
const OUTCOMES: [&str; 4] = ["ok", "denied", "refused", "failed"];

impl FromRow for Event {
    fn from_row(row: &Row) -> Result<Self> {
        let seq: i64 = row.get("seq")?;
        let event = serde_json::from_str::<Self>(&row.get::<String>("body")?).ok();
        event.filter(|event| event.seq == seq).ok_or_else(|| {
            Error::damaged(format!("event {seq}"), "it was altered; run `statekeep audit verify`")
        })
    }
}

impl Listed for Event {
    fn cursor(&self) -> String {
        self.seq.to_string()
    }
}

fn check(filter: &EventFilter) -> Result<()> {
    let is_action = |text: &String| {
        let mut actions = Operation::VARIANTS
            .iter()
            .map(|operation| operation.rule().action)
            .chain(SERVER_ACTIONS);
        actions.any(|action| action == text || action.split('.').any(|part| part == text))
    };
    let problem = if !filter.action.as_ref().is_none_or(is_action) {
        "no action has that name; one looks like state.write, state or write"
    } else if !filter.outcome.as_ref().is_none_or(|outcome| OUTCOMES.contains(&outcome.as_str())) {
        "an outcome is ok, denied, refused or failed"
    } else if filter.actor.as_ref().is_some_and(|actor| actor.contains(char::is_control)) {
        "an actor is a name or a principal"
    } else {
        return Ok(());
    };
    Err(Error::invalid("bad_filter", problem))
}

/// Newest first. Events on no path are shown only to those who may audit every path.
pub async fn list(
    app: &App,
    actor: &Actor,
    filter: EventFilter,
    paging: Paging,
) -> Result<EventPage> {
    let glob = filter.path.as_ref();
    let query = |before: Option<&str>| {
        check(&filter)?;
        let who = filter.actor.as_ref();
        Ok(paging::within(sql("SELECT seq, body FROM audit_events WHERE TRUE"), glob)
            .with("AND seq < ?", paging::number(before)?)
            .with("AND actor = ?", who.filter(|who| !who.contains(':')))
            .with("AND ? IN (actor, principal)", who.filter(|who| who.contains(':')))
            .with(
                "AND '.' || action || '.' LIKE ?",
                filter.action.as_ref().map(|a| format!("%.{a}.%")),
            )
            .with("AND outcome = ?", filter.outcome.as_ref())
            .with("AND time >= ?", filter.since)
            .with("AND time < ?", filter.until)
            .push("ORDER BY seq DESC"))
    };
    let keep = |event: &Event| match &event.path {
        Some(path) => {
            paging::matches(glob, path) && allows(actor, Operation::ListEvents, Scope::Path(path))
        }
        None => glob.is_none() && allows(actor, Operation::ListEvents, Scope::Everywhere),
    };
    let page = paging::page(&app.store, paging, query, keep);
    let named = glob.and_then(Glob::exact);
    perform(app, actor, Operation::ListEvents, Scope::of_list(named.as_ref()), page).await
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
