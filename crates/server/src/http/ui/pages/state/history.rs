//! Versions and runs on one timeline.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::{GlobQuery, Page, Paging, Run, StatePath, Version, pages, words};
use statekeep_error::Result;
use statekeep_policy::Operation;

use super::{StatePage, compare, replace};
use crate::app::App;
use crate::history::versions;
use crate::http::ui::forms::{Asked, with_query};
use crate::http::ui::parts::{Tone, badge, card, empty, more, when};
use crate::http::ui::session::Session;
use crate::paging::Listed;
use crate::runs::list;

const PER_PAGE: usize = 30;

#[derive(Deserialize)]
pub struct Query {
    path: StatePath,
    /// A cursor in each of the two lists.
    versions: Option<String>,
    runs: Option<String>,
}

fn of_version(page: &StatePage, version: &Version) -> Markup {
    let path = &page.status.path;
    let number = version.version;
    let is_current = page.status.version == Some(number);
    html! {
        li {
            span {
                strong { "Version " (number) }
                @if is_current { " " (badge(Tone::Good, "current")) }
                @if version.origin != "write" { " " (badge(Tone::Plain, &version.origin)) }
                @if version.purged_at.is_some() { " " (badge(Tone::Plain, "purged")) }
                @if version.provenance.break_glass.is_some() { " " (badge(Tone::Bad, "break-glass")) }
            }
            (when(version.authored_at))
            p {
                "By " (version.author)
                @if let Some(count) = version.resources { " · " (words::count(count, "resource")) }
                " · serial " (version.serial)
                @if let Some(commit) = &version.provenance.commit { " · " code { (format!("{commit:.12}")) } }
                @if let Some(reason) = &version.reason { " · " q { (reason) } }
            }
            p.actions {
                a href=(compare::address(path, number - 1, number)) { "Changes" span.unseen { " in version " (number) } }
                @if !is_current && page.may(Operation::Restore) {
                    a href=(replace::restore_address(path, number)) { "Restore" span.unseen { " version " (number) } }
                }
            }
        }
    }
}

fn of_run(run: &Run) -> Markup {
    html! {
        li.run {
            span { a href=(pages::run(&run.id)) { "Run" span.unseen { " " (run.id) } } " " (badge(run.verdict, run.verdict)) }
            (when(run.started_at))
            p { "By " (run.applier) ", of " a href=(pages::review(&run.plan_id)) { "plan " (run.plan_id) } }
        }
    }
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(mut query): Asked<Query>,
) -> Result<Response> {
    let page = StatePage::open(&app, session, &query.path).await?;
    let actor = &page.session.actor;
    let path = &query.path;
    if page.status.version.is_none() && page.status.deleted_at.is_none() {
        return Ok(page.render(
            Tab::History,
            html! { .card { (empty("Nothing has been written here yet.", None)) } },
        ));
    }
    let paging =
        |after: &Option<String>| Paging { after: after.clone(), limit: Some(PER_PAGE + 1) };
    let versions = versions::history(&app, actor, path, paging(&query.versions)).await?.versions;
    let runs = match page.may(Operation::ListRuns) {
        true => {
            list::list(&app, actor, GlobQuery { path: Some(path.into()) }, paging(&query.runs))
                .await?
                .into_parts()
                .0
        }
        false => Vec::new(),
    };
    let mut versions = versions.iter().peekable();
    let mut runs = runs.iter().peekable();
    let mut items = Vec::new();
    for _ in 0..PER_PAGE {
        if let Some(run) =
            runs.next_if(|run| versions.peek().is_none_or(|it| it.stored_at < run.started_at))
        {
            query.runs = Some(run.cursor());
            items.push(of_run(run));
        } else if let Some(version) = versions.next() {
            query.versions = Some(version.cursor());
            items.push(of_version(&page, version));
        }
    }
    let older = (versions.peek().is_some() || runs.peek().is_some()).then(|| {
        let [versions, runs] =
            [&query.versions, &query.runs].map(|cursor| cursor.as_deref().unwrap_or_default());
        with_query(
            Tab::History.route(),
            &[("path", path.as_str()), ("versions", versions), ("runs", runs)],
        )
    });
    let head = page.status.version.unwrap_or(1);
    let content = html! {
        .sided {
            (card("Timeline", html! { ol.items.timeline { @for item in items { (item) } } (more("Older", older)) }))
            (card("Compare two versions", compare::form(path, head - 1, head)))
        }
    };
    Ok(page.render(Tab::History, content))
}
