//! A plan as its approver sees it: risks first, then the changes, and the decision.

mod changes;
mod decision;
mod risks;

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::{Plan, PlanStatus, summary, words};
use statekeep_error::Result;

pub use self::decision::{approvals, approve, reject};
use crate::app::App;
use crate::http::ui::forms::Asked;
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{
    Tone, badge, card, code, command, facts, notice, provenance, text, when,
};
use crate::http::ui::session::Session;
use crate::plans;

#[derive(Deserialize)]
pub struct Query {
    id: String,
    action: Option<String>,
    find: Option<String>,
    page: Option<usize>,
}

/// For a plan that can no longer be decided.
fn ending(plan: &Plan) -> Markup {
    let (tone, headline) = match plan.status {
        PlanStatus::Pending | PlanStatus::Approved => return html! {},
        PlanStatus::Stale => {
            (Tone::Warn, "This plan is stale, so it cannot be approved or applied")
        }
        PlanStatus::Expired => (Tone::Warn, "This plan has expired"),
        PlanStatus::Rejected => (Tone::Bad, "This plan was rejected"),
        PlanStatus::Applying => (Tone::Info, "This plan is being applied"),
        PlanStatus::Applied => (Tone::Good, "This plan was applied"),
    };
    notice(
        tone,
        html! {
            p { strong { (headline) } @if let Some(note) = &plan.note { ": " (note) } "." }
            @if matches!(tone, Tone::Warn | Tone::Bad) { p { "To make a new one:" } (command(&format!("statekeep plan {}", plan.path))) }
        },
    )
}

fn origin(session: &Session, plan: &Plan) -> Markup {
    let mut rows = vec![("State", session.link_to(&plan.path)), ("Planner", text(&plan.planner))];
    rows.extend(provenance(&plan.provenance));
    rows.extend(plan.checkout.iter().map(|tree| {
        let commit = tree.commit.as_ref().filter(|commit| Some(*commit) != plan.provenance.commit.as_ref());
        ("Tree", html! {
            code { (tree.root) } @if let Some(commit) = commit { " at " code { (commit) } ", by the planner's word" }
            " " @if tree.dirty { (badge(Tone::Warn, "dirty")) } @else { (badge(Tone::Plain, "clean")) }
        })
    }));
    rows.extend(plan.attachments.iter().map(|it| {
        ("Attached", html! { code { (it.name) } ", " (words::size(it.size as i64)) ", " code { (format!("{:.12}", it.sha256)) } })
    }));
    rows.extend(plan.upstreams.iter().map(|it| {
        (
            "Reads",
            html! { (session.link_to(&it.path)) ": " (summary::outputs(it.outputs.as_ref())) },
        )
    }));
    rows.push(("Based on", html! { @if plan.base_version == 0 { "no state" } @else { "version " (plan.base_version) } }));
    rows.push(("Client", text(summary::client(plan.client, &plan.client_version))));
    rows.extend(
        plan.providers.iter().map(|it| ("Provider", html! { (it.source) " " (it.version) })),
    );
    rows.extend([("Plan", code(&plan.id)), ("SHA-256", code(&plan.sha256))]);
    card("Where it comes from", facts(rows))
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<Query>,
) -> Result<Response> {
    let review = plans::review::show(&app, &session.actor, &query.id).await?;
    let plan = &review.plan;
    let obstacle = plans::approve::obstacle(&app, &session.actor, &review.plan);
    let title = format!("Plan for {}", plan.path);
    let content = html! {
        header.heading {
            h1 { (title) " " (badge(plan.status, plan.status)) }
            p { strong { (summary::counts(&plan.counts)) "." } " Planned " (when(plan.created_at)) "." }
            @if plan.status.is_open() {
                p.narrow-only { a href="#decision" { @if obstacle.is_some() { "You cannot approve it: see why" } @else { "Go to the decision" } } }
            }
        }
        (ending(plan))
        .sided {
            div { (risks::section(&review)) (changes::sections(&review, &query)) }
            div { (origin(&session, plan)) (decision::section(&session, plan, obstacle)) }
        }
    };
    Ok(session.page(Some(Section::Plans), &title, content))
}
