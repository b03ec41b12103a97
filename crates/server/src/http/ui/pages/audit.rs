//! The audit log, and the state of its chain.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use statekeep_api::{Code, Event, EventFilter, EventPage, Invalid, words};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Operation, Scope};

use crate::app::App;
use crate::audit::status::ChainStatus;
use crate::audit::{self};
use crate::http::ui::forms::{Asked, NoFields, Posted, choice, text_field, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{
    Tone, badge, card, code, empty, exact, facts, more, notice, sentence, table, text, when,
};
use crate::http::ui::session::Session;

const ROUTE: &str = "/ui/audit";

#[derive(Deserialize)]
pub struct Query {
    path: Option<String>,
    actor: Option<String>,
    action: Option<String>,
    outcome: Option<String>,
    since: Option<String>,
    until: Option<String>,
    after: Option<String>,
}

fn parsed<T: std::str::FromStr<Err = Invalid>>(text: &Option<String>) -> Result<Option<T>> {
    text.as_deref()
        .map(str::parse)
        .transpose()
        .map_err(|cause: Invalid| Error::invalid(Code::BadFilter, cause.to_string()))
}

impl Query {
    async fn find(&self, app: &App, session: &Session) -> Result<EventPage> {
        let filter = EventFilter {
            path: parsed(&self.path)?,
            actor: self.actor.clone(),
            action: self.action.clone(),
            outcome: self.outcome.clone(),
            since: parsed(&self.since)?,
            until: parsed(&self.until)?,
        };
        audit::list(app, &session.actor, filter, super::rows_after(self.after.clone())).await
    }

    fn older(&self, next: String) -> String {
        let Self { path, actor, action, outcome, since, until, .. } = self;
        let next = Some(next);
        let fields = [
            ("path", path),
            ("actor", actor),
            ("action", action),
            ("outcome", outcome),
            ("since", since),
            ("until", until),
            ("after", &next),
        ];
        with_query(ROUTE, &fields.map(|(name, value)| (name, value.as_deref().unwrap_or_default())))
    }

    fn form(&self) -> Markup {
        html! {
            form.filter {
                (text_field("Path or glob", "path", self.path.as_deref(), "prod/**"))
                (text_field("Actor", "actor", self.actor.as_deref(), "Name or principal"))
                (text_field("Action", "action", self.action.as_deref(), "state.read"))
                (choice("Outcome", "outcome", self.outcome.as_deref(), "any", &audit::OUTCOMES))
                (text_field("Since", "since", self.since.as_deref(), "7d"))
                (text_field("Until", "until", self.until.as_deref(), "2026-03-01"))
                button.quiet { "Filter" }
            }
        }
    }
}

fn row(event: &Event) -> [Markup; 5] {
    let plain = |value: &Value| value.as_str().map_or_else(|| code(value), text);
    let mut details = vec![("principal", code(&event.principal))];
    details.extend(event.source.iter().map(|source| ("source", code(source))));
    details.extend(event.details.iter().map(|(name, value)| (&**name, plain(value))));
    [
        exact(event.time),
        html! { code { (event.action) } @if event.outcome != "ok" { " " (badge(Tone::Bad, &event.outcome)) } },
        text(&event.actor),
        html! {
            @if let Some(path) = &event.path { a href={ (ROUTE) "?path=" (path) } { (path) } }
            @if let Some(version) = event.version { span.muted { " version " (version) } }
        },
        html! { details.fine { summary { (event.seq) } (facts(details)) } },
    ]
}

fn chain(
    session: &Session,
    ChainStatus { events, signed_at, recent, whole }: ChainStatus,
) -> Markup {
    let flaw = whole.as_ref().and_then(|event| event.details.get("flaw")?.as_str());
    let mut rows = vec![
        ("Length", text(words::count(events, "event"))),
        ("Last signed", signed_at.map_or(text("not yet"), when)),
        (
            "Latest events",
            match recent.problems.first() {
                None => {
                    html! { (badge(Tone::Good, "verified")) " the last " (recent.events) ", just now" }
                }
                Some(flaw) => html! { (badge(Tone::Bad, "broken")) " " (flaw.message) },
            },
        ),
    ];
    rows.push(("Whole chain", match (&whole, flaw) {
        (None, _) => text("not verified here yet"),
        (Some(event), None) => html! { (badge(Tone::Good, "verified")) " " (when(event.time)) ", for " (event.actor) },
        (Some(event), Some(flaw)) => html! { (badge(Tone::Bad, "broken")) " " (flaw) ", as found " (when(event.time)) },
    }));
    card(
        "The chain",
        html! {
            .halves {
                (facts(rows))
                div {
                    p.muted { "This is the server's own check. To rule out a rollback, hold the log against a copy kept elsewhere, with "
                        code { "statekeep audit verify --checkpoint FILE" } "." }
                    (session.form(ROUTE, &[], html! { button.quiet { "Verify the whole chain" } }))
                }
            }
        },
    )
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<Query>,
) -> Result<Response> {
    let (status, events) = match query.find(&app, &session).await {
        Ok(page) if page.events.is_empty() => (StatusCode::OK, empty("No event matches.", None)),
        Ok(page) => (
            StatusCode::OK,
            html! {
                (table(["Time", "Action", "Actor", "Path", "Event"], page.events.iter().map(row)))
                (more("Older", page.next.map(|next| query.older(next))))
            },
        ),
        // The filter stays to be corrected, and the chain's status to explain damage.
        Err(error) if error.kind == Kind::Invalid || error.is_damage() => (
            error.status(),
            notice(Tone::Bad, html! { p role="alert" { (sentence(&error.message)) } }),
        ),
        Err(error) => return Err(error),
    };
    let content = html! {
        h1 { "Audit log" }
        @if session.may(Operation::CheckChain, Scope::Everywhere) { (chain(&session, audit::status::status(&app, &session.actor).await?)) }
        (card("Events", html! { (query.form()) (events) }))
    };
    Ok((status, session.page(Some(Section::Audit), "Audit log", content)).into_response())
}

pub async fn verify(
    State(app): State<App>,
    Posted(session, _): Posted<NoFields>,
) -> Result<Redirect> {
    audit::status::check_whole(&app, &session.actor).await.map(|()| Redirect::to(ROUTE))
}
