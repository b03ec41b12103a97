//! Every plan, newest first.

use axum::extract::State;
use axum::response::Response;
use maud::html;
use serde::Deserialize;
use statekeep_api::{Code, Plan, PlanFilter, PlanPage, PlanStatus, pages, summary};
use statekeep_error::{Error, Result};
use strum::VariantNames;

use crate::app::App;
use crate::http::ui::forms::{Asked, Paths, choice, paths_field, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{empty, more, plan_status, table, text, when};
use crate::http::ui::session::Session;
use crate::plans::list::{open_or_all, waits_for};

const WAITS_FOR_ME: &str = "waits for me";
const APPROVED_BY_ME: &str = "I have approved";
/// Open plans are filtered after they are read, so a page reads on until it has this many.
const FEWEST_ROWS: usize = 25;

#[derive(Deserialize)]
pub struct Query {
    path: Option<Paths>,
    status: Option<String>,
    after: Option<String>,
}

async fn find(app: &App, session: &Session, query: &Query) -> Result<PlanPage> {
    let actor = &session.actor;
    let wanted = query.status.as_deref();
    let status = wanted.filter(|it| ![WAITS_FOR_ME, APPROVED_BY_ME].contains(it)).map(str::parse);
    let unknown =
        |_| Error::invalid(Code::BadRequest, "no plan has that status; choose one from the list");
    let filter = PlanFilter {
        path: query.path.as_ref().map(|it| it.glob.clone()),
        all: wanted.is_none(),
        status: status.transpose().map_err(unknown)?,
    };
    let is_wanted = |plan: &Plan| match wanted {
        Some(WAITS_FOR_ME) => waits_for(app, actor, plan),
        Some(APPROVED_BY_ME) => plan.is_approved_by(&actor.principal),
        _ => true,
    };
    let mut found = PlanPage { plans: Vec::new(), next: query.after.clone() };
    loop {
        let page = open_or_all(app, actor, &filter, super::rows_after(found.next)).await?;
        found.plans.extend(page.plans.into_iter().filter(is_wanted));
        found.next = page.next;
        if found.next.is_none() || found.plans.len() >= FEWEST_ROWS {
            return Ok(found);
        }
    }
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<Query>,
) -> Result<Response> {
    let page = find(&app, &session, &query).await?;
    let Query { path, status, .. } = &query;
    let row = |plan: &Plan| {
        [
            html! { a href=(pages::review(&plan.id)) { (plan.path) } },
            html! { (plan_status(plan)) @if waits_for(&app, &session.actor, plan) { .muted { "Waits for you" } } },
            text(summary::counts(&plan.counts)),
            html! { (summary::approvals(plan)) @if plan.is_approved_by(&session.actor.principal) { .muted { "You have approved" } } },
            html! { (when(plan.created_at)) .muted { (plan.planner) } },
        ]
    };
    let older = |next: String| {
        let path = path.as_ref().map_or("", |it| &it.typed);
        let status = status.as_deref().unwrap_or_default();
        with_query("/ui/plans", &[("path", path), ("status", status), ("after", &next)])
    };
    let statuses = [&[WAITS_FOR_ME, APPROVED_BY_ME], PlanStatus::VARIANTS].concat();
    let content = html! {
        h1 { "Plans" }
        .card {
            form.filter {
                (paths_field(path.as_ref()))
                (choice("Status", "status", status.as_deref(), "any", &statuses))
                button.quiet { "Filter" }
            }
            @if !page.plans.is_empty() {
                (table(["Plan for", "Status", "Changes", "Approvals", "Planned"], page.plans.iter().map(row)))
            } @else if path.is_some() || status.is_some() {
                (empty("No plan matches the filter.", None))
            } @else {
                (empty("There is no plan here. Make one in a root module:", Some("statekeep plan prod/network")))
            }
            (more("Older", page.next.clone().map(older)))
        }
    };
    Ok(session.page(Some(Section::Plans), "Plans", content))
}
