//! Saved plans, from their upload until they are used, void or too old. `runs` applies them.

pub mod approve;
mod automatic;
mod content;
pub mod edit;
pub mod list;
pub mod reads;
mod record;
pub mod review;
pub mod submit;

pub use self::content::{discard, download, expire, open, stored, void};
pub use self::record::{Record, require};

use statekeep_api::{Plan, PlanStatus, Product, StatePath, Time};

use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::policy::{Operation, Rules, Scope, granted};
use crate::states::holds::{self, Intent, Pass};
use crate::store::Connection;

/// On a path that is not protected, a writer may apply too.
pub fn apply_operation(app: &App, path: &StatePath) -> Operation {
    if app.policy.get().protects(path) { Operation::Apply } else { Operation::ApplyUnprotected }
}

fn require_allowed_providers(rules: &Rules, providers: &[statekeep_api::Provider]) -> Result<()> {
    let Some(provider) = providers.iter().find(|provider| !rules.allows(provider)) else {
        return Ok(());
    };
    let what = match rules.allows_source(&provider.source) {
        true => "is allowed here, but not at this version or with these hashes",
        false => "is not on this path's allow-list",
    };
    let message = format!(
        "the provider {} {} {what}. Change the lock file, or `providers` in the server's `protect` block",
        provider.source, provider.version
    );
    Err(Error::conflict("provider_not_allowed", message))
}

/// Fails, with the reason, unless the plan can still be approved or applied.
fn require_open(plan: &Plan) -> Result<()> {
    let (code, is) = match plan.status {
        PlanStatus::Pending | PlanStatus::Approved => return Ok(()),
        PlanStatus::Rejected => ("rejected", "was rejected"),
        PlanStatus::Stale => ("stale", "is stale"),
        PlanStatus::Expired => ("expired", "has expired"),
        PlanStatus::Applying => ("used", "is being applied"),
        PlanStatus::Applied => ("used", "was applied already"),
    };
    let note = plan.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    let next = match plan.status {
        PlanStatus::Applying => "See `statekeep runs list",
        _ if plan.client == Product::Statekeep => "Make a new one with `statekeep state edit",
        _ => "Make a new one with `statekeep plan",
    };
    Err(Error::conflict(code, format!("plan {} {is}{note}. {next} {}`", plan.id, plan.path)))
}

/// All that must hold for `actor` to apply the plan now. It is asked at the download, at the
/// redemption, and for good inside the transaction of the lock.
pub async fn require_ready(
    app: &App,
    db: &mut Connection,
    actor: &Actor,
    plan: &Plan,
) -> Result<()> {
    let (policy, Plan { id, path, .. }) = (app.policy.get(), plan);
    require_open(plan)?;
    holds::check(app, db, path, Intent::Apply, Pass::Approved).await??;
    let rules = policy.rules(path);
    require_allowed_providers(&rules, &plan.providers)?;
    reads::require_compared(db, id).await?;
    let valid = || plan.approvals.iter().filter(|approval| approval.valid);
    if rules.distinct_applier
        && (actor.is_same(&plan.principal, &plan.provenance.person)
            || valid().any(|it| actor.is_same(&it.principal, &it.provenance.person)))
    {
        let message = format!(
            "{path} needs an applier who has neither planned nor approved; have someone else apply {id}"
        );
        return Err(Error::conflict("not_distinct", message));
    }
    let needs_none =
        !policy.protects(path) && granted(&actor.grants, Operation::Write, Scope::Path(path));
    if plan.status == PlanStatus::Pending && !needs_none {
        let message = format!(
            "plan {id} is not approved: it has {} of {} approvals. An approver runs `statekeep approve {id}`; \
             `statekeep apply {id} --wait` waits for that",
            valid().count(),
            plan.required_approvals
        );
        return Err(Error::conflict("not_approved", message));
    }
    if let Some(window) = rules.next_window().filter(|window| window.start > Time::now()) {
        let message = match window.is_empty() {
            true => format!(
                "the maintenance windows of {path} never overlap; correct the server's `protect` blocks"
            ),
            false => format!(
                "the maintenance window of {path} opens at {}. `statekeep apply {id} --wait` waits for that",
                window.start
            ),
        };
        return Err(Error::conflict(
            if window.is_empty() { "no_window" } else { "window_closed" },
            message,
        ));
    }
    reads::require_upstreams_at_rest(app, db, actor, id).await
}
