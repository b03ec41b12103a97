//! Every plan, newest first.

use axum::extract::State;
use axum::response::Response;
use maud::html;
use serde::Deserialize;
use statekeep_api::{Glob, Plan, PlanFilter, pages, summary};
use statekeep_error::Result;

use crate::app::App;
use crate::http::ui::forms::{Asked, text_field, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{badge, empty, more, table, text, when};
use crate::http::ui::session::Session;
use crate::plans;

#[derive(Deserialize)]
pub struct Query {
    path: Option<Glob>,
    after: Option<String>,
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(Query { path, after }): Asked<Query>,
) -> Result<Response> {
    let filter = PlanFilter { path: path.clone(), all: true };
    let page = plans::list::list(&app, &session.actor, filter, super::rows_after(after)).await?;
    let path = path.as_ref().map(Glob::as_str);
    let row = |plan: &Plan| {
        [
            html! { a href=(pages::review(&plan.id)) { (plan.path) } },
            badge(plan.status, plan.status),
            text(summary::counts(&plan.counts)),
            text(summary::approvals(plan)),
            html! { (when(plan.created_at)) .muted { (plan.planner) } },
        ]
    };
    let content = html! {
        h1 { "Plans" }
        .card {
            form.filter { (text_field("Path or glob", "path", path, "prod/**")) button.quiet { "Filter" } }
            @if page.plans.is_empty() {
                (empty("There is no plan here. Make one in a root module:", Some("statekeep plan prod/network")))
            } @else {
                (table(["Plan for", "Status", "Changes", "Approvals", "Planned"], page.plans.iter().map(row)))
            }
            (more("Older", page.next.map(|next| with_query("/ui/plans", &[("path", path.unwrap_or_default()), ("after", &next)]))))
        }
    };
    Ok(session.page(Some(Section::Plans), "Plans", content))
}
