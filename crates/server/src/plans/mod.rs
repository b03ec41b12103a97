//! Saved plans, from their upload until they are used, void or too old. `runs` applies them.

pub mod approvals;
pub mod approve;
pub mod automatic;
mod content;
pub mod list;
pub mod new;
pub mod reads;
pub mod record;
pub mod review;
pub mod served;

use statekeep_api::{Code, Plan, PlanStatus, Product, StatePath, Time};
use statekeep_db::Connection;
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Intent, Operation, Pass, Rules, Scope, granted};

pub use self::content::{discard, download, expire, open, set_blob, stored, void};
pub use self::record::{Record, require};
use crate::app::App;
use crate::states::holds;

/// On a path that is not protected, a writer may apply too.
pub fn apply_operation(app: &App, path: &StatePath) -> Operation {
    if app.policy.get().protects(path) { Operation::Apply } else { Operation::ApplyUnprotected }
}

pub fn require_allowed_providers(
    rules: &Rules,
    providers: &[statekeep_api::Provider],
) -> Result<()> {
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
    Err(Error::conflict(Code::ProviderNotAllowed, message))
}

/// Fails, with the reason, unless the plan can still be approved or applied.
fn require_open(plan: &Plan) -> Result<()> {
    let (code, is) = match plan.status {
        PlanStatus::Pending | PlanStatus::Approved => return Ok(()),
        PlanStatus::Rejected => (Code::Rejected, "was rejected"),
        PlanStatus::Stale => (Code::Stale, "is stale"),
        PlanStatus::Expired => (Code::Expired, "has expired"),
        PlanStatus::Applying => (Code::Used, "is being applied"),
        PlanStatus::Applied => (Code::Used, "was applied already"),
    };
    let note = plan.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    let next = match plan.status {
        PlanStatus::Applying => "See `statekeep runs list",
        _ if plan.client == Product::Statekeep => "Make a new one with `statekeep state edit",
        _ => "Make a new one with `statekeep plan",
    };
    Err(Error::conflict(code, format!("plan {} {is}{note}. {next} {}`", plan.id, plan.path)))
}

/// What an approved plan must wait for, apart from its window, in words that any reviewer may see.
pub async fn delay(app: &App, plan: &Plan) -> Result<Option<&'static str>> {
    let mut db = app.store.read().await?;
    if holds::check(app, &mut db, &plan.path, Intent::Apply, Pass::Approved).await?.is_err() {
        return Ok(Some("the hold on its path is lifted"));
    }
    let upstream = reads::running_upstream(app, &mut db, &plan.id).await?;
    Ok(upstream.map(|_| "an apply of a stack that it reads has ended"))
}

/// All that must hold for `actor` to apply the plan now. It is asked at the download, at the
/// redemption, and for good inside the transaction of the lock.
pub async fn require_ready(
    app: &App,
    db: &mut Connection,
    actor: &Actor,
    plan: &Plan,
) -> Result<()> {
    let policy = app.policy.get();
    let Plan { id, path, .. } = plan;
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
        return Err(Error::conflict(Code::NotDistinct, message));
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
        return Err(Error::conflict(Code::NotApproved, message));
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
            if window.is_empty() { Code::NoWindow } else { Code::WindowClosed },
            message,
        ));
    }
    reads::require_upstreams_at_rest(app, db, actor, id).await
}
