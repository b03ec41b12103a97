//! Approving and rejecting.

use std::time::Duration;

use statekeep_api::{Code, Decide, Plan, PlanStatus, Time};
use statekeep_db::{change, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::approval::require_eligible;
use statekeep_policy::lifecycle::PlanEvent;
use statekeep_policy::{Actor, Operation, Scope, allows};

use super::{Record, discard, require, require_open};
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::states::{State, check_reason};

/// Why the actor cannot add an approval to an open plan.
pub fn obstacle(app: &App, actor: &Actor, plan: &Plan) -> Option<String> {
    if !allows(actor, Operation::Approve, Scope::Path(&plan.path)) {
        return Some(format!("that takes the role approve on {}", plan.path));
    }
    if plan.is_approved_by(&actor.principal) {
        return Some("you have approved it already".into());
    }
    require_eligible(&app.policy.get(), actor, plan).err().map(|refusal| refusal.message)
}

/// The plan, unless a rejection by the actor would be refused.
pub async fn rejectable(app: &App, actor: &Actor, id: &str) -> Result<Plan> {
    let record = require(app, actor, Operation::Reject, id).await?;
    perform(app, actor, Operation::Reject, Scope::Path(&record.path), async {
        let plan = record.describe_to(app, &mut app.store.read().await?, actor).await?;
        require_open(&plan).map(|()| plan)
    })
    .await
}

pub async fn decide(app: &App, actor: &Actor, request: Decide, rejected: bool) -> Result<Plan> {
    let operation = if rejected { Operation::Reject } else { Operation::Approve };
    let Record { id, path, .. } = require(app, actor, operation, &request.id).await?;
    perform(app, actor, operation, Scope::Path(&path), async {
        let Decide { comment, ttl_seconds, .. } = request;
        comment.as_deref().map(check_reason).transpose()?;
        let policy = app.policy.get();
        let rules = policy.rules(&path);
        let cap = rules.approval_ttl;
        let life = ttl_seconds.map_or(cap, Duration::from_secs);
        if life.is_zero() || life > cap {
            let message = format!(
                "an approval here lasts from 1s to {}; ask for a time in that range",
                humantime::format_duration(cap)
            );
            return Err(Error::invalid(Code::BadTtl, message));
        }
        change!(app.store, path, [app, actor, path], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            let record = Record::load(tx, &id).await?;
            let plan = record.describe_to(&app, tx, &actor).await?;
            let mut own = plan.approvals.iter().filter(|it| it.principal == actor.principal);
            if own.any(|it| {
                if rejected { it.rejected } else { it.valid && plan.status != PlanStatus::Expired }
            }) {
                return Ok(plan);
            }
            require_open(&plan)?;
            if rejected {
                let said =
                    comment.as_ref().map_or("gave no reason".into(), |it| format!("said \"{it}\""));
                let note = format!("{} {said}", actor.name);
                record.advance(tx, &state, PlanEvent::Rejected, |_| Some(note)).await?;
                discard(tx, &record).await?;
            } else {
                require_eligible(&policy, &actor, &plan)?;
            }
            // The file, too, is kept for the window that the approval waits for.
            let kept_until = rules.expiry(Duration::ZERO).max(plan.expires_at);
            sql("UPDATE plans SET expires_at = $1 WHERE id = $2")
                .bind(kept_until)
                .bind(&id)
                .execute(tx)
                .await?;
            let expires_at =
                if ttl_seconds.is_some() { Time::now().plus(life) } else { rules.expiry(life) };
            let delegated = actor.is_delegated(&policy, &path);
            let expires_at = expires_at.min(kept_until);
            let row = columns! {
                plan_id: &id,
                approver: &actor.name,
                principal: &actor.principal,
                provenance: &actor.provenance,
                rejected: rejected,
                comment: &comment,
                delegated: delegated,
                automatic: false,
                created_at: Time::now(),
                expires_at: expires_at,
            };
            insert("approvals", row).execute(tx).await?;
            let event = NewEvent::new(&actor, operation).path(&path).with("plan_id", id.as_str());
            let event = event.with("base_version", plan.base_version).with("delegated", delegated);
            tx.record(event.with("reason", comment));
            Record::load(tx, &id).await?.describe_to(&app, tx, &actor).await
        })
        .await
    })
    .await
}
