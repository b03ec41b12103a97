//! A plan that only a rule has approved. Nobody has looked at its variables, or at whether it leaves
//! something out, and both are the planner's word. So the applier plans too, and compares.

use std::ffi::OsString;

use anyhow::{Context, bail};
use statekeep_api::IdQuery;
use statekeep_formats::plan::Plan;
use statekeep_formats::plan::notes::Notes;

use super::find::Applier;
use crate::checkout::{Checkout, normal};
use crate::commands::plans::steps::Steps;
use crate::commands::run::{Session, say};
use crate::commands::state::status;

/// After `init`, and once the checkout is known to have the plan's tree.
pub async fn require_confirmed(
    id: &str,
    (saved, notes): (&Plan, &Notes),
    steps: &Steps,
    session: &mut Session,
) -> anyhow::Result<()> {
    let client = session.client();
    let plan: statekeep_api::Plan = client.get("plans/status", &IdQuery { id: id.into() }).await?;
    let valid = || plan.approvals.iter().filter(|it| it.valid);
    if valid().next().is_none() || valid().any(|it| !it.automatic) {
        return Ok(());
    }
    if Applier::of(&client, &status(&client, &plan.path).await?).await?.has_made(&plan) {
        return Ok(());
    }
    say(format!("Only a rule has approved plan {id}. Planning here too, to compare."));
    let checkout = Checkout::here()?;
    let is_committed = |name: &&String| {
        let name = checkout.name_of(&normal(&checkout.root.join(name)));
        notes.tree.as_ref().zip(name).is_some_and(|(tree, name)| tree.files.contains_key(&name))
    };
    let var_files =
        notes.var_files.iter().filter(is_committed).map(|it| format!("-var-file={it}").into());
    let own = steps.arguments.rest.iter().filter(|word| *word != "-auto-approve").cloned();
    // The applier may lack the role for a plan's lock, and the run's own lock finds a state that has moved.
    let arguments: Vec<OsString> = var_files.chain(own).chain(["-lock=false".into()]).collect();
    let next = format!(
        "Its approval is unused; have a person run `statekeep approve {id}`, or make your own plan"
    );
    let planned = steps.plan_with(session, &arguments).await;
    let (file, _) = planned.with_context(|| format!("plan {id} cannot be compared. {next}"))?;
    match saved.first_difference(&Plan::read_admitted(&file)?)? {
        Some(name) => bail!(
            "only a rule has approved plan {id}, and this checkout plans another {name}. {next}"
        ),
        None => Ok(()),
    }
}
