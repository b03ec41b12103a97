//! What needs a person now.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::words::{count, first_sentence};
use statekeep_api::{
    Alert, DriftCheck, DriftResult, Hold, HoldKind, Lock, Page, Paging, Plan, PlanStatus,
    QuarantinedWrite, Time, pages, summary,
};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};
use strum::VariantArray;

use super::alerts;
use crate::app::App;
use crate::history::quarantine;
use crate::http::ui::forms::{Asked, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{Tone, empty, more, prose, when};
use crate::http::ui::session::Session;
use crate::locks;
use crate::operations::states::overview;
use crate::paging::{At, Rows};
use crate::plans::list;
use crate::secrets::tally;
use crate::secrets::tally::Tally;
use crate::states::drift;

const PER_CARD: usize = 3;

#[derive(Clone, Copy, Deserialize, VariantArray, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Topic {
    Plans,
    Holds,
    Locks,
    Quarantine,
    Drift,
    Alerts,
    Secrets,
}

struct Item {
    name: String,
    address: String,
    detail: String,
    since: Option<Time>,
}

fn of_plan(plan: Plan) -> Item {
    let approved = if plan.status == PlanStatus::Approved { "Approved: " } else { "" };
    let detail = format!("{approved}{}", summary::counts(&plan.counts));
    Item {
        name: plan.path.to_string(),
        address: pages::review(&plan.id),
        detail,
        since: Some(plan.created_at),
    }
}

fn of_hold(At { path, item }: At<Hold>) -> Item {
    let detail = match item.kind {
        HoldKind::Frozen => "A run did what its plan did not say".into(),
        _ => first_sentence(&item.message),
    };
    Item {
        name: path.to_string(),
        address: Tab::Contents.of(&path),
        detail,
        since: Some(item.placed_at),
    }
}

fn of_lock(Lock { path, holder, acquired_at, .. }: Lock) -> Item {
    Item {
        name: path.to_string(),
        address: Tab::Lock.of(&path),
        detail: format!("Held by {holder}"),
        since: Some(acquired_at),
    }
}

fn of_write(QuarantinedWrite { path, author, cause, received_at, .. }: QuarantinedWrite) -> Item {
    let detail = format!("From {author}: {}", cause.replace('_', " "));
    Item {
        name: path.to_string(),
        address: Tab::Quarantine.of(&path),
        detail,
        since: Some(received_at),
    }
}

pub fn drift_found(check: &DriftCheck) -> String {
    match check.result {
        DriftResult::Clean => "None".into(),
        DriftResult::Changes => {
            format!("{} changed outside, {} not applied", check.outside, check.unapplied)
        }
        DriftResult::Error => "The check failed".into(),
    }
}

fn of_drift(At { path, item }: At<DriftCheck>) -> Item {
    Item {
        name: path.to_string(),
        address: Tab::Contents.of(&path),
        detail: drift_found(&item),
        since: Some(item.checked_at),
    }
}

fn of_alert(session: &Session, alert: Alert) -> Item {
    let address = alerts::address(session, &alert);
    let Alert { kind, path, raised_at, .. } = alert;
    let name = path.map_or("The server".into(), |path| path.to_string());
    Item { name, address, detail: kind.to_string().replace('-', " "), since: Some(raised_at) }
}

fn of_secrets(Tally { path, live, .. }: Tally) -> Item {
    Item {
        name: path.to_string(),
        address: Tab::Secrets.of(&path),
        detail: count(live, "secret"),
        since: None,
    }
}

fn items<P: Page>(page: P, describe: impl Fn(P::Item) -> Item) -> Rows<Item> {
    let (rows, next) = page.into_parts();
    Rows(rows.into_iter().map(describe).collect(), next)
}

impl Topic {
    fn about(self) -> (&'static str, Tone, Operation) {
        match self {
            Self::Plans => ("Plans waiting", Tone::Info, Operation::ListPlans),
            Self::Holds => ("Frozen or on hold", Tone::Bad, Operation::ListStates),
            Self::Locks => ("Old locks", Tone::Warn, Operation::ListLocks),
            Self::Quarantine => ("Quarantined writes", Tone::Warn, Operation::ListQuarantine),
            Self::Drift => ("Drift", Tone::Warn, Operation::ListStates),
            Self::Alerts => ("Open alerts", Tone::Warn, Operation::ListAlerts),
            Self::Secrets => ("Live secrets", Tone::Plain, Operation::ListSecrets),
        }
    }

    async fn find(self, app: &App, session: &Session, paging: Paging) -> Result<Rows<Item>> {
        let actor = &session.actor;
        Ok(match self {
            Self::Plans => {
                items(list::open_or_all(app, actor, &Default::default(), paging).await?, of_plan)
            }
            Self::Holds => items(overview::held(app, actor, paging).await?, of_hold),
            Self::Locks => items(locks::stuck(app, actor, paging).await?, of_lock),
            Self::Quarantine => {
                items(quarantine::list(app, actor, Default::default(), paging).await?, of_write)
            }
            Self::Drift => items(drift::found(app, actor, paging).await?, of_drift),
            Self::Alerts => {
                items(crate::alerts::list(app, actor, Default::default(), paging).await?, |alert| {
                    of_alert(session, alert)
                })
            }
            Self::Secrets => items(tally::list(app, actor, None, true, paging).await?, of_secrets),
        })
    }

    fn address(self, after: &str) -> String {
        match self {
            Self::Alerts if after.is_empty() => pages::ALERTS.into(),
            _ => with_query("/ui/attention", &[("topic", self.into()), ("after", after)]),
        }
    }
}

fn list(items: &[Item]) -> Markup {
    html! {
        ul.items {
            @for Item { name, address, detail, since } in items {
                li {
                    a href=(address) { (name) }
                    @if let Some(time) = since { (when(*time)) }
                    p { (prose(detail)) }
                }
            }
        }
    }
}

/// A card for each topic that the viewer may see and that has something.
pub async fn cards(app: &App, session: &Session) -> Result<Markup> {
    let mut cards = Vec::new();
    let mut clear = Vec::new();
    for topic in Topic::VARIANTS {
        let (title, tone, operation) = topic.about();
        if !session.may(operation, Scope::Anywhere) {
            continue;
        }
        match topic.find(app, session, Paging { after: None, limit: Some(PER_CARD) }).await? {
            Rows(items, None) if items.is_empty() => clear.push(title.to_lowercase()),
            Rows(items, next) => cards.push(html! {
                section.card.topic.(tone) {
                    header { h3 { (title) } @if next.is_some() { a href=(topic.address("")) { "See all" span.unseen { " " (title) } } } }
                    (list(&items))
                }
            }),
        }
    }
    Ok(html! {
        h2 { "Needs a person" }
        @if cards.is_empty() {
            .card { (empty("Nothing needs a person now.", None)) }
        } @else {
            .topics { @for card in cards { (card) } }
            @if !clear.is_empty() { p.muted { "Nothing under: " (clear.join(", ")) "." } }
        }
    })
}

#[derive(Deserialize)]
pub struct Query {
    topic: Topic,
    after: Option<String>,
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(Query { topic, after }): Asked<Query>,
) -> Result<Response> {
    let Rows(items, next) = topic.find(&app, &session, super::rows_after(after)).await?;
    let (title, ..) = topic.about();
    let content = html! {
        h1 { (title) }
        .card {
            @if items.is_empty() && next.is_none() { (empty("There is nothing here now.", None)) } @else { (list(&items)) }
            (more("More", next.map(|next| topic.address(&next))))
        }
    };
    Ok(session.page(Some(Section::Overview), title, content))
}
