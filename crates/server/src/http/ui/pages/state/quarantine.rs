//! A state's refused writes.

use axum::extract::State;
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::{DiscardWrite, QuarantineFilter, QuarantinedWrite, StatePath, words};
use statekeep_error::Result;
use statekeep_policy::Operation;

use super::StatePage;
use crate::app::App;
use crate::history::quarantine;
use crate::http::ui::forms::{Asked, Posted, reason_and, with_query};
use crate::http::ui::pages::rows_after;
use crate::http::ui::parts::{card, empty, facts, more, provenance, sentence, text, when};
use crate::http::ui::session::Session;

#[derive(Deserialize)]
pub struct Query {
    path: StatePath,
    after: Option<String>,
}

fn describe(page: &StatePage, write: &QuarantinedWrite) -> Markup {
    let QuarantinedWrite { path, id, .. } = write;
    let content = html! {
        @if let Some(count) = write.resources { (words::count(count, "resource")) " · " }
        "serial " (write.serial) " · " (words::size(write.size))
    };
    let mut rows = vec![
        ("Sent", html! { (when(write.received_at)) " by " (write.author) }),
        ("Refused", sentence(&words::first_sentence(&write.message))),
        ("Content", content),
    ];
    rows.extend(
        write.base_version.map(|version| ("Current then", text(format!("version {version}")))),
    );
    rows.extend(provenance(&write.provenance));
    let discard = html! { p { "Its content is destroyed for good." } (reason_and(&format!("Discard write {id}"))) };
    card(
        &format!("Write {id}"),
        html! {
            (facts(rows))
            @if page.may(Operation::AcceptQuarantined) {
                p.actions { a.button href={ "/ui/state/accept?path=" (path) "&id=" (id) } { "See what accepting it does" } }
                details.fine { summary { "Discard it" } (page.session.form("/ui/state/discard", &[("path", path), ("id", id)], discard)) }
            } @else {
                p.muted { "Accepting or discarding it takes the role operate." }
            }
        },
    )
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(Query { path, after }): Asked<Query>,
) -> Result<Response> {
    let filter = QuarantineFilter { path: Some((&path).into()), all: false };
    let found = quarantine::list(&app, &session.actor, filter, rows_after(after)).await?;
    let page = StatePage::open(&app, session, &path).await?;
    let content = html! {
        @if found.writes.is_empty() {
            .card { (empty("No write waits here. One that is refused is kept, since the infrastructure has changed by then. To see those that were decided:",
                Some(&format!("statekeep quarantine list {path} --all")))) }
        }
        @for write in &found.writes { (describe(&page, write)) }
        (more("More", found.next.map(|next| with_query(Tab::Quarantine.route(), &[("path", path.as_str()), ("after", &next)]))))
    };
    Ok(page.render(Tab::Quarantine, content))
}

pub async fn discard(
    State(app): State<App>,
    Posted(session, request): Posted<DiscardWrite>,
) -> Result<Redirect> {
    Ok(Redirect::to(
        &Tab::Quarantine.of(&quarantine::discard(&app, &session.actor, request).await?.path),
    ))
}
