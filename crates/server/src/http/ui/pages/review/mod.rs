//! A plan as its approver sees it: risks first, then the changes, and the decision.

mod changes;
mod decide;
mod decision;
mod risks;

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::{Plan, PlanStatus, Verdict, pages, summary, words};
use statekeep_error::{Error, Result};

pub use self::decide::{approve, reject};
pub use self::decision::approvals;
use crate::app::App;
use crate::http::ui::draft;
use crate::http::ui::forms::Asked;
use crate::http::ui::frame::{Section, headline};
use crate::http::ui::parts::{
    Tone, badge, card, code, command, facts, notice, plan_status, provenance, sentence, text, when,
};
use crate::http::ui::session::Session;
use crate::plans;

#[derive(Default, Deserialize)]
pub struct Query {
    id: String,
    action: Option<String>,
    find: Option<String>,
    page: Option<usize>,
}

/// A decision that was written, and not taken.
struct Unsent<'a> {
    text: Option<String>,
    refusal: Option<&'a Error>,
}

/// Each apply of the plan, newest first.
fn runs(plan: &Plan) -> Markup {
    let is_applied = plan.status == PlanStatus::Applied;
    html! {
        @for (age, run) in plan.runs.iter().rev().enumerate() {
            (notice(run.verdict.into(), html! {
                p {
                    strong {
                        @match run.verdict {
                            Verdict::Running => "This plan is being applied.",
                            Verdict::Complete => "This plan was applied.",
                            Verdict::Incomplete if is_applied && age == 0 => "The apply ended before this plan was done.",
                            Verdict::Incomplete => "An apply failed before it wrote anything, and used its approval up.",
                            Verdict::Violation => "The apply did what this plan does not say.",
                        }
                    }
                    " " a href=(pages::run(&run.id)) { "See run " (run.id) }
                }
            }))
        }
    }
}

/// For a plan that has closed without being applied.
fn ending(plan: &Plan) -> Markup {
    let (tone, headline) = match plan.status {
        PlanStatus::Stale => {
            (Tone::Warn, "This plan is stale, so it cannot be approved or applied")
        }
        PlanStatus::Expired => (Tone::Warn, "This plan has expired"),
        PlanStatus::Rejected => (Tone::Bad, "This plan was rejected"),
        _ => return html! {},
    };
    notice(
        tone,
        html! {
            p.lines { strong { (headline) } @if let Some(note) = &plan.note { ": " (note) } "." }
            p { "To make a new one:" }
            (command(&format!("statekeep plan {}", plan.path)))
        },
    )
}

/// A closed plan has no form that could hold the text.
fn not_taken(Unsent { text, refusal }: &Unsent, plan: &Plan) -> Markup {
    html! {
        @if let Some(cause) = refusal {
            (notice(Tone::Bad, html! { p role="alert" { strong { (headline(cause)) "." } " " (sentence(&cause.message)) } }))
        }
        @if let Some(text) = text.as_ref().filter(|it| !it.is_empty() && !plan.status.is_open()) {
            (notice(Tone::Plain, html! { p { "You wrote: " q { (text) } } }))
        }
    }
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
    let unsent = Unsent { text: draft::kept(&session.browser, &query.id), refusal: None };
    page(&app, &session, &query, unsent).await
}

async fn page(app: &App, session: &Session, query: &Query, unsent: Unsent<'_>) -> Result<Response> {
    let review = plans::review::show(app, &session.actor, &query.id).await?;
    let plan = &review.plan;
    let obstacle = plans::approve::obstacle(app, &session.actor, plan);
    let delay = match plan.status {
        PlanStatus::Approved => plans::delay(app, plan).await?,
        _ => None,
    };
    let title = format!("Plan for {}", plan.path);
    let content = html! {
        header.heading {
            h1 { (title) " " (plan_status(plan)) }
            p { strong { (summary::counts(&plan.counts)) "." } " Planned " (when(plan.created_at)) "." }
            @if plan.status.is_open() {
                p { a href="#decision" { @if obstacle.is_some() && plan.status == PlanStatus::Pending { "You cannot approve it: see why" } @else { "Go to the decision" } } }
            }
        }
        (not_taken(&unsent, plan))
        (ending(plan))
        (runs(plan))
        .sided {
            div { (risks::section(&review)) (changes::sections(&review, query)) }
            div { (origin(session, plan)) (decision::section(session, plan, obstacle, delay, unsent.text.as_deref())) }
        }
    };
    Ok(session.page(Some(Section::Plans), &title, content))
}
