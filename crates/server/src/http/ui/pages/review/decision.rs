//! A plan's approvals, and the form that adds one.

use maud::{Markup, html};
use statekeep_api::{Approval, Plan, PlanStatus, Time, pages, summary};
use statekeep_policy::{Operation, Scope};

use crate::http::ui::parts::{Tone, badge, command, exact, notice, prose, when};
use crate::http::ui::session::Session;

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

/// When an approved plan can be applied. `delay` is what it waits for, apart from its window.
fn readiness(plan: &Plan, delay: Option<&str>) -> Markup {
    html! {
        p {
            @match (plan.window_opens_at, delay) {
                (None, None) => "It is ready to be applied:",
                (None, Some(delay)) => { "It can be applied once " (delay) ":" },
                (Some(opens), _) if opens == Time::NEVER => "It cannot be applied, since the maintenance windows of its path never overlap.",
                (Some(opens), _) => {
                    "It can be applied once " @if let Some(delay) = delay { (delay) " and " }
                    "the maintenance window opens, " (when(opens)) " (" (exact(opens)) "):"
                },
            }
        }
        @if let Some(line) = summary::next_step(plan) { (command(&line)) }
    }
}

/// `text` is a comment that was written and not yet taken.
pub fn section(
    session: &Session,
    plan: &Plan,
    obstacle: Option<String>,
    delay: Option<&str>,
    text: Option<&str>,
) -> Markup {
    let may_approve = obstacle.is_none() && plan.status == PlanStatus::Pending;
    // In a text area Enter sends nothing, so a reason to reject cannot approve by a slip.
    let fields = html! {
        label { "Comment" textarea name="comment" rows="2" maxlength="1000" { (text.unwrap_or_default()) } }
        @if text.is_some_and(|it| !it.is_empty()) { p.muted { "This comment was written earlier in this browser, and has not been saved." } }
        p.actions {
            @if may_approve { button { "Approve" } }
            button.quiet.wary formaction="/ui/review/reject" { "Reject…" }
        }
        p.muted { @if may_approve { "An approval covers the whole plan, for one apply. " } "A rejection is final, and needs a reason." }
    };
    html! {
        section.card #decision {
            h2 { "Decision" }
            p { "Approvals: " strong { (summary::approvals(plan)) } "." @if plan.status.is_open() { " It expires " (when(plan.expires_at)) "." } }
            (approvals(plan))
            @match (plan.status, obstacle) {
                (PlanStatus::Pending, Some(cause)) => (notice(Tone::Info, html! { p { strong { "You cannot approve it" } ": " (prose(&cause)) "." } })),
                (PlanStatus::Approved, _) => (readiness(plan, delay)),
                _ => {},
            }
            @if plan.status.is_open() && session.may(Operation::Reject, Scope::Path(&plan.path)) {
                (session.form("/ui/review/approve", &[("id", &plan.id)], fields))
            }
        }
    }
}
