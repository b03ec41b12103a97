//! Approval by a rule.

use statekeep_api::{Provenance, ReviewContent, StatePath, Time};
use statekeep_db::{Transaction, columns, insert};
use statekeep_error::Result;
use statekeep_policy::{ChangeKind, Rules};

use super::record::Facts;
use crate::event::NewEvent;

/// Whether nothing about the plan asks for a person, whatever the rules say. What the planner
/// leaves out counts against it: a tree, a commit, or where an upstream's values came from.
pub fn is_plain(review: &ReviewContent, facts: &Facts) -> bool {
    facts.full
        && review.risks.is_empty()
        && review.differences.is_empty()
        && review.may_exist.is_empty()
        && facts.attachments.is_empty()
        && facts.untracked_reads == 0
        && facts.checkout.as_ref().is_some_and(|it| !it.dirty && it.commit.is_some())
}

/// Approves the plan if the rules cover all its changes.
pub async fn approve(
    tx: &mut Transaction,
    rules: &Rules,
    (path, id): (&StatePath, &str),
    change_kinds: &[ChangeKind],
    expires_at: Time,
) -> Result<()> {
    let Some(names) = rules.automatic_for(change_kinds) else { return Ok(()) };
    let row = columns! {
        plan_id: id,
        approver: format!("rule {names}"),
        principal: rules.automatic_principal()?,
        provenance: &Provenance::default(),
        rejected: false,
        delegated: false,
        automatic: true,
        created_at: Time::now(),
        expires_at: expires_at,
    };
    insert("approvals", row).execute(tx).await?;
    let event = NewEvent::by_server("plan.approve").path(path).with("plan_id", id);
    tx.record(event.with("automatic", true).with("rule", names));
    Ok(())
}
