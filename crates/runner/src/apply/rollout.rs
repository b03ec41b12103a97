//! Bringing several roots to what the checkout says, upstreams first.

use serde::Serialize;
use statekeep_api::{
    Counts, IdQuery, Plan, PlanStatus, Review, Run, RunRecord, StatePath, Verdict,
};
use statekeep_check::project::{Target, in_order};

use super::find;
use super::mismatch::Mismatch;
use super::wait::{NotYet, WaitPolicy};
use crate::checkout::Checkout;
use crate::checkout::changes::Changes;
use crate::host::Runner;
use crate::plan::Planning;
use crate::roots::Roots;
use crate::steps::Arguments;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Outcome {
    Applied,
    Unchanged,
    /// For an approval or a window.
    Waiting,
    /// By an upstream that waits, or by a failure.
    Blocked,
    Failed,
}

#[derive(Serialize)]
pub struct Report {
    pub path: StatePath,
    pub outcome: Outcome,
    pub plan_id: Option<String>,
    /// Why there is no run.
    pub message: String,
    pub run: Option<RunRecord>,
}

struct Rollout<'a> {
    runner: &'a Runner,
    arguments: &'a Arguments,
    wait: &'a WaitPolicy,
}

impl Rollout<'_> {
    /// Fills the report in as it goes, so that an error finds the plan there.
    async fn bring_up(
        &self,
        target: &Target,
        changes: &Changes,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        let client = self.runner.client().await?;
        let checkout = Checkout::open(&target.folder, &self.runner.variables)?;
        let plans = find::recent(&client, &target.path).await?;
        let status = client.status(&target.path).await?;
        let applier = find::Applier::of(&client, &status).await?;
        // Its apply is the last word, and its inputs still hold.
        let is_settled = async |plan: &Plan| {
            let plan: Plan = client.get("plans/status", &IdQuery { id: plan.id.clone() }).await?;
            let is_last = |run: &Run| {
                run.plan_id == plan.id
                    && run.verdict == Verdict::Complete
                    && run.last_version.unwrap_or(run.base_version) == status.version.unwrap_or(0)
            };
            anyhow::Ok(!plan.outdated && status.last_run.as_ref().is_some_and(is_last))
        };

        // Outside Git only an apply compares a plan with the code, so none shows that all is done.
        let is_checked = |plan: &&Plan| {
            plan.checkout.is_some() || plan.status.is_open() && plan.counts != Counts::default()
        };
        let usable = plans.iter().filter(is_checked).filter(|plan| applier.may_take(plan));
        let earlier = find::choose(&checkout, target, usable)?;
        match &earlier {
            Some(plan) if plan.status == PlanStatus::Applied && is_settled(plan).await? => {
                return Ok(());
            }
            Some(Plan {
                status: PlanStatus::Applied | PlanStatus::Stale | PlanStatus::Expired,
                ..
            })
            | None => {}
            Some(plan) => match self.apply_plan(target, plan.clone(), None, report).await {
                // Or any planner could stop the rollout with a plan that is then refused.
                Err(error) if error.is::<Mismatch>() => self.runner.say(format!("{error}.")),
                outcome => return outcome,
            },
        }

        // What no person has approved could have this job upload any file of its own, or stop it.
        let is_trusted = |plan: &&Plan| {
            applier.has_made(plan) || plan.approvals.iter().any(|it| !it.rejected && !it.automatic)
        };
        if let Some(Plan { id, .. }) =
            earlier.iter().filter(is_trusted).find(|it| it.given_variables)
        {
            anyhow::ensure!(
                self.arguments.set_variables(),
                "plan {id} was made with -var or -var-file, and a new plan would lack those. Name its var-files in the project file, or run `statekeep plan` with them"
            );
        }
        let attach = earlier.iter().chain(&plans).find(is_trusted).map_or(&[][..], |it| &it.attach);
        report.plan_id = None;
        let Some(review) =
            self.plan_again(target, changes, earlier.as_ref().or(plans.first()), attach).await?
        else {
            return Ok(());
        };
        // A writer could apply it on a path that is not protected, with nobody having seen it.
        let is_waited_for = self.wait.waits() && status.protected;
        let id = &review.plan.id;
        let must_wait = !is_waited_for && !was_shown(&checkout, &review, target, &plans)?;
        let then =
            if review.plan.full { "this again".into() } else { format!("`statekeep apply {id}`") };
        let unseen = must_wait.then(|| {
            NotYet(format!("it has a new plan; run `statekeep approve {id}`, and then {then}"))
        });
        self.apply_plan(target, review.plan, unseen, report).await
    }

    /// `unseen` is the answer if the plan has changes and no approval.
    async fn apply_plan(
        &self,
        target: &Target,
        plan: Plan,
        unseen: Option<NotYet>,
        report: &mut Report,
    ) -> anyhow::Result<()> {
        if plan.status == PlanStatus::Pending && plan.counts == Counts::default() {
            return Ok(());
        }
        report.plan_id = Some(plan.id.clone());
        if let Some(unseen) = unseen.filter(|_| plan.status == PlanStatus::Pending) {
            return Err(unseen.into());
        }
        let run = super::apply(self.runner, target, Some(plan), self.arguments, self.wait).await?;

        report.outcome =
            if run.run.verdict == Verdict::Complete { Outcome::Applied } else { Outcome::Failed };
        report.run = Some(run);
        Ok(())
    }

    async fn plan_again(
        &self,
        target: &Target,
        changes: &Changes,
        earlier: Option<&Plan>,
        attach: &[String],
    ) -> anyhow::Result<Option<Review>> {
        self.runner.say(match earlier {
            Some(Plan { id, status: PlanStatus::Stale, note: Some(cause), .. }) => {
                format!("Planning again, since plan {id} is stale: {cause}.")
            }
            _ => {
                "Planning, since no plan covers this checkout and its upstreams as they are.".into()
            }
        });

        let review = Planning {
            runner: self.runner,
            target,
            arguments: self.arguments,
            attach,
            must_match: false,
            changes,
        }
        .submit()
        .await?;
        Ok(review.inspect(|review| self.runner.host.show_review(review)))
    }
}

/// Whether a new plan does just what an open one of this tree does, as a pull request's would.
fn was_shown(
    checkout: &Checkout,
    review: &Review,
    target: &Target,
    earlier: &[Plan],
) -> anyhow::Result<bool> {
    let is_twin = |plan: &&Plan| review.same_as.as_ref().is_some_and(|it| it.id == plan.id);
    let twins = earlier.iter().filter(is_twin).filter(|plan| plan.full && plan.status.is_open());
    Ok(review.plan.full && find::choose(checkout, target, twins)?.is_some())
}

/// The project file's order, refined by what the plans were seen to read.
async fn ordered(runner: &Runner, mut targets: Vec<Target>) -> anyhow::Result<Vec<Target>> {
    let client = runner.client().await?;
    for target in &mut targets {
        let plans = find::recent(&client, &target.path).await?;
        target
            .upstreams
            .extend(plans.into_iter().take(1).flat_map(|plan| plan.upstreams).map(|it| it.path));
    }
    Ok(in_order(targets).0)
}

pub async fn apply(
    runner: &Runner,
    mut roots: Roots,
    arguments: &Arguments,
    wait: &WaitPolicy,
) -> anyhow::Result<Vec<Report>> {
    let rollout = Rollout { runner, arguments, wait };
    let mut reports = Vec::<Report>::new();
    for target in ordered(runner, roots.targets.clone()).await? {
        let mut report = Report {
            path: target.path.clone(),
            outcome: Outcome::Unchanged,
            plan_id: None,
            message: String::new(),
            run: None,
        };
        let blocks = |it: &&Report| match it.outcome {
            Outcome::Applied | Outcome::Unchanged => false,
            Outcome::Waiting | Outcome::Blocked => target.upstreams.contains(&it.path),
            Outcome::Failed => true,
        };
        if let Some(Report { path, .. }) = reports.iter().find(blocks) {
            (report.outcome, report.message) = (Outcome::Blocked, format!("{path} comes first"));
        } else if let Err(error) = async {
            roots.require_not_stopped()?;
            roots.begin(&target)?;
            rollout.bring_up(&target, &roots.changes, &mut report).await
        }
        .await
        {
            report.outcome = if error.is::<NotYet>() { Outcome::Waiting } else { Outcome::Failed };
            report.message = format!("{error:#}");
        }
        reports.push(report);
    }
    Ok(reports)
}
