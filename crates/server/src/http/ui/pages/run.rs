//! One apply of an approved plan, and its verdict.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use statekeep_api::pages::{self, Tab};
use statekeep_api::{IdQuery, Remark, RunRecord, Verdict, summary};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};

use super::review;
use super::state::compare;
use crate::app::App;
use crate::http::ui::forms::Asked;
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{badge, card, code, facts, notice, provenance, table, text, when};
use crate::http::ui::session::Session;
use crate::runs;

fn remarks(title: &str, heading: &str, remarks: &[Remark]) -> Markup {
    let rows = remarks.iter().map(|it| [code(&it.address), text(&it.message)]);
    html! { @if !remarks.is_empty() { (card(title, table(["Address", heading], rows))) } }
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(IdQuery { id }): Asked<IdQuery>,
) -> Result<Response> {
    let RunRecord { run, plan, violations, warnings, pending, quarantined } =
        runs::list::show(&app, &session.actor, &id).await?;
    let meaning = match run.verdict {
        Verdict::Running => "It holds the lock, and has done nothing against its plan.",
        Verdict::Complete => "It did all that its plan said, and nothing else.",
        Verdict::Incomplete if plan.status.is_open() => {
            "It ended before it wrote anything. Its plan can be applied again, with a new approval."
        }
        Verdict::Incomplete => "It ended before its plan was done. Plan again to finish the rest.",
        Verdict::Violation if run.froze => {
            "It did what its plan did not say, which froze the path."
        }
        Verdict::Violation => "It did what its plan did not say.",
    };
    let mut rows = vec![("State", session.link_to(&run.path)), ("Applier", text(&run.applier))];
    rows.extend(provenance(&run.provenance));
    rows.push(("Started", when(run.started_at)));
    rows.extend(run.ended_at.map(|time| ("Ended", when(time))));
    rows.extend(run.exit_code.map(|exit| ("Exit code", text(exit))));
    rows.push(("Run", code(&run.id)));
    let title = format!("Run on {}", run.path);
    let content = html! {
        h1 { (title) " " (badge(run.verdict, run.verdict)) }
        (notice(run.verdict.into(), html! {
            p {
                (meaning)
                @if let Some(last) = run.last_version.filter(|_| session.may(Operation::Diff, Scope::Path(&run.path))) {
                    " " a href=(compare::address(&run.path, run.base_version, last)) { "See what it changed" }
                }
                @if !quarantined.is_empty() && session.may(Operation::ListQuarantine, Scope::Path(&run.path)) { " " a href=(Tab::Quarantine.of(&run.path)) { "See its refused writes" } }
            }
        }))
        .sided {
            div {
                (remarks("Against the plan", "What happened", &violations))
                (remarks("Warnings", "What happened", &warnings))
                (remarks("Left undone", "Action", &pending))
                (card("Its plan", html! {
                    p { a href=(pages::review(&plan.id)) { (summary::counts(&plan.counts)) } ", planned by " (plan.planner) "." }
                    (review::approvals(&plan))
                }))
            }
            (card("Where it comes from", facts(rows)))
        }
    };
    Ok(session.page(Some(Section::Plans), &title, content))
}
