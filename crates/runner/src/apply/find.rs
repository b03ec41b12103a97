//! Which plan is this checkout's.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::bail;
use statekeep_api::{Client, Identity, Plan, PlanFilter, PlanPage, PlanStatus, Product, StatePath};
use statekeep_check::project::Target;

use super::wait::WaitPolicy;
use crate::checkout::Checkout;

const MOST_PLANS: usize = 200;

/// A path's plans back to the last applied one, newest first. Those before it are all stale.
pub async fn recent(client: &Client, path: &StatePath) -> anyhow::Result<Vec<Plan>> {
    let filter = PlanFilter { path: Some(path.into()), all: true, status: None };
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

/// Who is applying, and where.
pub struct Applier {
    identity: Identity,
    is_protected: bool,
}

impl Applier {
    pub async fn of(client: &Client, status: &statekeep_api::Status) -> anyhow::Result<Self> {
        Ok(Self { identity: client.get("whoami", &()).await?, is_protected: status.protected })
    }

    /// A pull request's job and the one after its merge can share a principal, but not a ref.
    pub fn has_made(&self, plan: &Plan) -> bool {
        let own = &self.identity.provenance;
        let theirs = &plan.provenance;
        plan.principal == self.identity.principal
            && (&own.repository, &own.git_ref) == (&theirs.repository, &theirs.git_ref)
    }

    /// Whether it may go on with a plan that nobody has named. Someone else's word is never enough:
    /// not that the root is unchanged, and not for an apply that needs no approval.
    pub fn may_take(&self, plan: &Plan) -> bool {
        let awaits_approval = self.is_protected && plan.counts != statekeep_api::Counts::default();
        plan.full && (plan.status != PlanStatus::Pending || awaits_approval || self.has_made(plan))
    }
}

/// Of the plans that were made from this tree, the newest approved one, or else the newest.
pub fn choose<'p>(
    checkout: &Checkout,
    target: &Target,
    plans: impl IntoIterator<Item = &'p Plan>,
) -> anyhow::Result<Option<Plan>> {
    let mut verdicts = HashMap::new();
    let mut own = Vec::new();
    for plan in plans {
        // The places are the planner's word too, so a verdict on one plan's is not another's.
        let attached = Vec::from_iter(plan.attachments.iter().map(|it| &it.name));
        let tree = plan.checkout.as_ref().map(|it| (&it.tree, &it.places, attached));
        if let Entry::Vacant(verdict) = verdicts.entry(tree.clone()) {
            // Places that Git refuses make it another tree, and must not stop the search.
            let is_source = checkout.is_source_of(target, plan);
            verdict.insert(is_source.or_else(|_| {
                checkout.tree(crate::checkout::tree::places(target), &[]).map(|_| false)
            })?);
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
    checkout: &Checkout,
    target: &Target,
    wait: &WaitPolicy,
    applier: &Applier,
) -> anyhow::Result<Plan> {
    wait
        .until(async || {
            let plans = recent(client, &target.path).await?;
            let chosen = choose(checkout, target, plans.iter().filter(|plan| applier.may_take(plan)))?;
            if !chosen.as_ref().is_some_and(|plan| plan.status.is_open())
                && let Some(left) = choose(checkout, target, plans.iter().filter(|plan| plan.status.is_open()))?
            {
                let cause = match left.full {
                    true => format!("is {}'s, and is not approved", left.planner),
                    false => "is a destroy, a refresh or a part of the root".into(),
                };
                bail!(
                    "plan {0} {cause}, so it is applied only when named. Read it with `statekeep review {0}` and run `statekeep apply {0}`, or make your own with `statekeep plan {1}`",
                    left.id,
                    target.path
                );
            }
            // Trying that one says how this checkout differs.
            let other = plans.iter().find(|plan| plan.status == PlanStatus::Approved && plan.full);
            match chosen.or(other.cloned()) {
                // Another plan of this tree may be the one that gets the approval.
                Some(plan)
                    if plan.status == PlanStatus::Pending && applier.is_protected && wait.waits() =>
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
