//! Approving and rejecting.

use std::time::Duration;

use statekeep_api::{Decide, Plan, PlanStatus, Time};

use super::{Record, discard, require, require_open};
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::policy::{Operation, Policy, Scope, allows, perform};
use crate::states::{State, check_reason};
use crate::store::{change, columns, insert, sql};

/// Fails unless the actor's approval would count, its role apart.
fn require_eligible(policy: &Policy, actor: &Actor, plan: &Plan) -> Result<()> {
    let (rules, name) = (policy.rules(&plan.path), &actor.name);
    let is_delegated = actor.is_delegated(policy, &plan.path);
    // Behind a gate, the person in a job's token started it and need not be who let it through.
    let is_also = |principal: &str, person: &Option<String>| {
        actor.is_same(principal, if is_delegated { &None } else { person })
    };
    let mut valid = plan.approvals.iter().filter(|it| it.valid && it.principal != actor.principal);
    let (code, message) = if is_also(&plan.principal, &plan.provenance.person) {
        (
            "self_approval",
            format!(
                "{name} counts as the planner of {}, and a planner cannot approve; ask someone else",
                plan.id
            ),
        )
    } else if actor.is_token() && !rules.token_approvers {
        (
            "token_approver",
            format!(
                "a token cannot approve on {}, since an admin could mint two. Use `statekeep login`, or set `token_approvers = true` in its `protect` block",
                plan.path
            ),
        )
    } else if rules.require_person && !actor.provenance.person_linked && !is_delegated {
        (
            "unlinked",
            format!(
                "{} takes approvals only from someone known as a person; add {name} to a `person` block",
                plan.path
            ),
        )
    } else if let Some(earlier) = valid.find(|it| is_also(&it.principal, &it.provenance.person)) {
        (
            "same_person",
            format!(
                "{name} has approved already, as {}; the next approval must be another person's",
                earlier.approver
            ),
        )
    } else {
        return Ok(());
    };
    Err(Error::new(Kind::Denied, code, message))
}

/// Why the actor cannot add an approval to an open plan.
pub fn obstacle(app: &App, actor: &Actor, plan: &Plan) -> Option<String> {
    if !allows(actor, Operation::Approve, Scope::Path(&plan.path)) {
        return Some(format!("that takes the role approve on {}", plan.path));
    }
    if plan.approvals.iter().any(|it| it.valid && it.principal == actor.principal) {
        return Some("you have approved it already".into());
    }
    require_eligible(&app.policy.get(), actor, plan).err().map(|refusal| refusal.message)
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
            return Err(Error::invalid("bad_ttl", message));
        }
        change!(app.store, path, [app, actor, path], |tx| {
            State::lock(tx, &path).await?;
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
                record.set_status(tx, PlanStatus::Rejected, Some(note)).await?;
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
            let (delegated, expires_at) =
                (actor.is_delegated(&policy, &path), expires_at.min(kept_until));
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
