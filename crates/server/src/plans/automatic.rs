//! Approval by a rule.

use statekeep_api::{Provenance, ReviewContent, StatePath, Time};
use statekeep_formats::address::Resource;
use statekeep_formats::plan::{Action, Change, Plan};

use super::record::Facts;
use crate::audit::NewEvent;
use crate::error::Result;
use crate::policy::{Deed, Rules};
use crate::store::{Transaction, columns, insert};

pub fn deeds(plan: &Plan) -> Vec<Deed> {
    let of = |kind: &str, change: &Change| {
        let actions = [
            (change.action != Action::Nothing).then(|| change.action.to_string()),
            change.is_import.then(|| "import".into()),
            change.moved_from.as_ref().map(|_| "move".into()),
        ];
        actions.into_iter().flatten().map(|action| (kind.to_owned(), action)).collect::<Vec<_>>()
    };
    let resources = plan.changes().filter(|change| !Resource::of(&change.key.address).data);
    let resources =
        resources.flat_map(|change| of(Resource::of(&change.key.address).resource_type, &change));
    resources.chain(plan.output_changes().flat_map(|change| of("output", &change))).collect()
}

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

/// Approves the plan if the rules cover its deeds.
pub async fn approve(
    tx: &mut Transaction,
    rules: &Rules,
    (path, id): (&StatePath, &str),
    deeds: &[Deed],
    expires_at: Time,
) -> Result<()> {
    let Some(names) = rules.automatic_for(deeds) else { return Ok(()) };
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
