//! Which plan is this checkout's.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::bail;
use statekeep_api::{Client, Plan, PlanFilter, PlanPage, PlanStatus, Product, StatePath};
use statekeep_check::project::Target;

use super::patience::Patience;
use crate::checkout::Checkout;

const MOST_PLANS: usize = 200;

/// A path's plans back to the last applied one, newest first. Those before it are all stale.
pub async fn recent(client: &Client, path: &StatePath) -> anyhow::Result<Vec<Plan>> {
    let filter = PlanFilter { path: Some(path.into()), all: true };
    let mut plans = client.list::<PlanPage>("plans", &filter, Some(MOST_PLANS)).await?;
    plans.retain(|plan| plan.client != Product::Statekeep);
    let base = plans
        .iter()
        .filter(|plan| plan.status == PlanStatus::Applied)
        .map(|plan| plan.base_version)
        .max();
    plans.retain(|plan| Some(plan.base_version) >= base);
    Ok(plans)
}

/// Of the plans that were made from this tree, the newest approved one, or else the newest.
pub fn choose(target: &Target, plans: &[Plan]) -> anyhow::Result<Option<Plan>> {
    let (checkout, mut verdicts, mut own) = (Checkout::here()?, HashMap::new(), Vec::new());
    for plan in plans {
        let tree = plan.checkout.as_ref().map(|it| &it.tree);
        if let Entry::Vacant(verdict) = verdicts.entry(tree) {
            verdict.insert(checkout.is_source_of(target, plan)?);
        }
        own.extend(verdicts[&tree].then_some(plan));
    }
    let rank = |plan: &&Plan| match plan.status {
        PlanStatus::Approved | PlanStatus::Applying => 0,
        PlanStatus::Pending | PlanStatus::Rejected | PlanStatus::Applied => 1,
        PlanStatus::Stale | PlanStatus::Expired => 2,
    };
    Ok(own.into_iter().min_by_key(rank).cloned())
}

/// The plan to go on with. If it cannot be applied, trying says why.
pub async fn for_this_checkout(
    client: &Client,
    target: &Target,
    patience: &Patience,
    is_protected: bool,
) -> anyhow::Result<Plan> {
    patience
        .until(async || {
            let plans = recent(client, &target.path).await?;
            let other = plans.iter().find(|plan| plan.status == PlanStatus::Approved);
            match choose(target, &plans)?.or(other.cloned()) {
                // Another plan of this tree may be the one that gets the approval.
                Some(plan)
                    if plan.status == PlanStatus::Pending && is_protected && patience.waits() =>
                {
                    Ok(Err(format!("plan {} is not approved yet", plan.id)))
                }
                Some(plan) => Ok(Ok(plan)),
                None => bail!(
                    "{0} has no plan that was made from this checkout; run `statekeep plan {0}`",
                    target.path
                ),
            }
        })
        .await
}
