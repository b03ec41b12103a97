//! A state's lock, and the procedure for a stuck one.

use axum::extract::State;
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use statekeep_api::pages::Tab;
use statekeep_api::{BreakLock, HoldKind, Lock, PathQuery};
use statekeep_error::Result;
use statekeep_policy::Operation;

use super::StatePage;
use crate::app::App;
use crate::http::ui::forms::{Asked, Posted, reason_and};
use crate::http::ui::parts::{
    Tone, badge, card, code, command, empty, facts, provenance, text, when,
};
use crate::http::ui::session::Session;
use crate::operations::locks::end;

fn holder(lock: &Lock) -> Markup {
    let life = match lock.heartbeat_at {
        Some(_) if lock.alive => html! { (badge(Tone::Good, "alive")) " it is sending heartbeats" },
        Some(time) => {
            html! { (badge(Tone::Warn, "silent")) " its last heartbeat came " (when(time)) }
        }
        None => html! { (badge(Tone::Plain, "unknown")) " it sends no heartbeats" },
    };
    let mut rows =
        vec![("Holder", text(&lock.holder)), ("Taken", when(lock.acquired_at)), ("Its run", life)];
    rows.extend(lock.written_at.map(|time| ("Last write", when(time))));
    rows.extend(provenance(&lock.provenance));
    rows.extend(lock.source.iter().map(|source| ("Address", code(source))));
    rows.push((
        "It says",
        html! { (lock.operation) ", by " (lock.who) ", with version " (lock.client_version) },
    ));
    rows.push(("Lock", code(&lock.id)));
    card("The lock", facts(rows))
}

fn afterwards(page: &StatePage) -> Markup {
    let path = &page.status.path;
    let plan = if page.status.protected {
        format!("statekeep plan {path}")
    } else {
        format!("statekeep run {path} -- terraform plan")
    };
    html! {
        li {
            strong { "Look for a late write." } " If the holder was still going, its state is in "
            @if page.may(Operation::ListQuarantine) { a href=(Tab::Quarantine.of(path)) { "quarantine" } } @else { "quarantine" }
            ", and knows more than the current version. Accept it first."
        }
        li {
            strong { "Plan, and read the plan." } " What it wants to create may exist already; import that."
            (command(&plan))
        }
    }
}

fn procedure(page: &StatePage, lock: &Lock) -> Markup {
    let fields = html! {
        @if lock.alive { label.tick { input type="checkbox" name="even_if_alive" value="true"; "Break it although its holder is alive" } }
        (reason_and("Break the lock"))
    };
    card(
        "If it is stuck",
        html! {
            ol.steps {
                li { strong { "Make sure that the run has stopped." } " Silence does not prove it, so open the run and cancel it." }
                li {
                    strong { "Break the lock." } " This raises an alert."
                    @if page.may(Operation::BreakLock) { (page.session.form("", &[("path", &lock.path), ("id", &lock.id)], fields)) }
                    @else { " You cannot: it takes the role operate on " (lock.path) "." }
                }
                (afterwards(page))
            }
        },
    )
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(PathQuery { path }): Asked<PathQuery>,
) -> Result<Response> {
    let page = StatePage::open(&app, session, &path).await?;
    let content = html! {
        @match &page.status.lock {
            Some(lock) => .halves { (holder(lock)) (procedure(&page, lock)) },
            None => {
                .card { (empty("Nobody holds the lock.", None)) }
                @if page.status.holds.iter().any(|hold| hold.kind == HoldKind::NeedsPlan) {
                    (card("After a broken lock", html! { ol.steps { (afterwards(&page)) } }))
                }
            },
        }
    };
    Ok(page.render(Tab::Lock, content))
}

pub async fn break_it(
    State(app): State<App>,
    Posted(session, request): Posted<BreakLock>,
) -> Result<Redirect> {
    Ok(Redirect::to(
        &Tab::Lock.of(&end::break_lock(&app, &session.actor, request).await?.lock.path),
    ))
}
