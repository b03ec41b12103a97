//! Approving and rejecting.

use axum::extract::State;
use axum::response::Redirect;
use maud::{Markup, html};
use statekeep_api::{Approval, Decide, Plan, PlanStatus, pages, summary};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};

use crate::app::App;
use crate::http::ui::forms::Posted;
use crate::http::ui::parts::{Tone, badge, command, notice, prose, when};
use crate::http::ui::session::Session;
use crate::plans::approve::decide;

pub fn approvals(plan: &Plan) -> Markup {
    let standing = |approval: &Approval| match approval {
        Approval { rejected: true, .. } => badge(Tone::Bad, "rejected"),
        Approval { valid: true, .. } | Approval { used_by: Some(_), .. } => {
            badge(Tone::Good, "approved")
        }
        _ => badge(Tone::Plain, "no longer counts"),
    };
    html! {
        @if !plan.approvals.is_empty() {
            ul.items {
                @for it in &plan.approvals {
                    li {
                        span { (standing(it)) " " (it.approver) }
                        (when(it.created_at))
                        @if it.automatic { p { "Given by a rule." } }
                        @if it.delegated { p { "Delegated to the CI's own gate." } }
                        @if let Some(comment) = &it.comment { p { q { (comment) } } }
                        @if let Some(run) = &it.used_by { p { "Used by " a href=(pages::run(run)) { "run " (run) } } }
                    }
                }
            }
        }
    }
}

pub fn section(session: &Session, plan: &Plan, obstacle: Option<String>) -> Markup {
    let may_approve = obstacle.is_none() && plan.status == PlanStatus::Pending;
    // In a text area Enter sends nothing, so a reason to reject cannot approve by a slip.
    let fields = html! {
        label { "Comment (optional)" textarea name="comment" rows="2" maxlength="1000" {} }
        p.actions {
            @if may_approve { button { "Approve" } }
            button.quiet.wary formaction="/ui/review/reject" { "Reject" }
        }
        p.muted { @if may_approve { "An approval covers the whole plan, for one apply. " } "A rejection is final." }
    };
    html! {
        section.card #decision {
            h2 { "Decision" }
            p { "Approvals: " strong { (summary::approvals(plan)) } "." @if plan.status.is_open() { " It expires " (when(plan.expires_at)) "." } }
            (approvals(plan))
            @match (plan.status, obstacle) {
                (PlanStatus::Pending, Some(cause)) => (notice(Tone::Info, html! { p { strong { "You cannot approve it" } ": " (prose(&cause)) "." } })),
                (PlanStatus::Approved, _) => { p { "It is ready to be applied:" } (command(&format!("statekeep apply {}", plan.id))) },
                _ => {},
            }
            @if plan.status.is_open() && session.may(Operation::Reject, Scope::Path(&plan.path)) {
                (session.form("/ui/review/approve", &[("id", &plan.id)], fields))
            }
        }
    }
}

fn back_to(plan: Plan) -> Redirect {
    Redirect::to(&format!("{}#decision", pages::review(&plan.id)))
}

pub async fn approve(
    State(app): State<App>,
    Posted(session, request): Posted<Decide>,
) -> Result<Redirect> {
    decide(&app, &session.actor, request, false).await.map(back_to)
}

pub async fn reject(
    State(app): State<App>,
    Posted(session, request): Posted<Decide>,
) -> Result<Redirect> {
    decide(&app, &session.actor, request, true).await.map(back_to)
}
