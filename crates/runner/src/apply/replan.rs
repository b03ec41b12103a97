//! A plan that only a rule has approved. Nobody has looked at its variables, or at whether it leaves
//! something out, and both are the planner's word. So the applier plans too, and compares.

use std::ffi::OsString;

use anyhow::Context;
use statekeep_api::IdQuery;
use statekeep_formats::plan::Plan;

use super::find::Applier;
use super::mismatch::mismatch;
use crate::session::Session;
use crate::steps::Steps;

/// After `init`, and once the checkout is known to have the plan's tree.
pub async fn require_confirmed(
    id: &str,
    saved: &Plan,
    steps: &Steps,
    session: &mut Session,
) -> anyhow::Result<()> {
    let client = session.client();
    let plan: statekeep_api::Plan = client.get("plans/status", &IdQuery { id: id.into() }).await?;
    let valid = || plan.approvals.iter().filter(|it| it.valid);
    let by_persons = valid().filter(|it| !it.automatic).count() as u64;
    if !valid().any(|it| it.automatic) || by_persons >= plan.required_approvals {
        return Ok(());
    }
    if Applier::of(&client, &client.status(&plan.path).await?).await?.has_made(&plan) {
        return Ok(());
    }
    steps.runner.say(format!("Only a rule has approved plan {id}. Planning here too, to compare."));
    let own = steps.arguments.rest.iter().filter(|word| *word != "-auto-approve").cloned();
    // The applier may lack the role for a plan's lock, and the run's own lock finds a state that has moved.
    let arguments: Vec<OsString> = own.chain(["-lock=false".into()]).collect();
    let next = format!(
        "Its approval is unused; have a person run `statekeep approve {id}`, or make your own plan"
    );
    let planned = steps.plan_with(session, &arguments).await;
    let (file, _) = planned.with_context(|| format!("plan {id} cannot be compared. {next}"))?;
    match saved.first_difference(&Plan::read_admitted(&file)?)? {
        Some(name) => Err(mismatch(format!(
            "only a rule has approved plan {id}, and this checkout plans another {name}. {next}"
        ))),
        None => Ok(()),
    }
}
