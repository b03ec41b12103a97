//! The apply of one plan.

mod find;
mod mismatch;
mod replan;
pub mod rollout;
mod verify;
mod wait;

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow};
use bytes::Bytes;
use statekeep_api::{
    Client, ClientError, FinishRun, FinishedRun, IdQuery, Plan, PlanStatus, Product, Redeem,
    RunCredential, RunRecord,
};
use statekeep_check::project::Target;
use statekeep_seal::files::{IfExists, write_private};

use self::wait::POLL;
pub use self::wait::WaitPolicy;
use crate::host::Runner;
use crate::session::{Leftovers, Session};
use crate::steps::{Arguments, Steps};
use crate::terraform::{self, Release, Terraform, scratch_folder};

/// How long to try for the verdict while the server is away.
const VERDICT_WAIT: Duration = Duration::from_secs(30);

struct Application<'a> {
    plan: Plan,
    steps: Steps,
    wait: &'a WaitPolicy,
}

/// With no plan given, it takes the one for this checkout. It is refused if the checkout differs.
pub async fn apply(
    runner: &Runner,
    target: &Target,
    plan: Option<Plan>,
    arguments: &Arguments,
    wait: &WaitPolicy,
) -> anyhow::Result<RunRecord> {
    let (steps, session) =
        Steps::begin(runner, target, arguments, plan.as_ref().map(|plan| plan.client)).await?;
    let run = session.scoped_with_status(async |session, status| {
        let client = session.client();
        let plan = match plan {
            Some(plan) => plan,
            None => {
                let find = async {
                    let applier = find::Applier::of(&client, &status).await?;
                    find::for_this_checkout(&client, &steps.checkout, target, wait, &applier).await
                };
                session.wait_for(find).await?
            }
        };
        let is_another = plan.client == Product::OpenTofu
            && steps.terraform.program == "terraform"
            && terraform::named(&runner.variables).is_none();
        let terraform = if is_another {
            Terraform::find(&runner.variables, &target.folder, Some(plan.client))?
        } else {
            steps.terraform
        };
        // Nobody should wait for an approval only to hear this.
        if plan.status != PlanStatus::Approved {
            verify::require_client(&plan, &terraform)?;
        }
        Application { plan, steps: Steps { terraform, ..steps }, wait }.run(session).await
    });
    run.await
}

/// A state edit needs no client and no checkout.
pub async fn apply_edit(
    runner: &Runner,
    plan: &Plan,
    wait: &WaitPolicy,
) -> anyhow::Result<RunRecord> {
    let session = Session::open(runner, None).await?;
    let run = session.scoped(async |session, _| {
        let client = session.client();
        let request = IdQuery { id: plan.id.clone() };
        session
            .wait_for(wait.until_ready(&client, &plan.id, async || {
                client.post("edits/apply", &request).await
            }))
            .await
    });
    run.await
}

impl Application<'_> {
    async fn download(&self, client: &Client) -> anyhow::Result<Bytes> {
        let query = IdQuery { id: self.plan.id.clone() };
        let download = async || client.download("plans/content", &query).await?.whole().await;
        self.wait.until_ready(client, &query.id, download).await
    }

    async fn redeem(&self, client: &Client) -> anyhow::Result<RunCredential> {
        let Plan { id, path, sha256, .. } = self.plan.clone();
        if self.wait.waits() {
            let is_free = async || {
                let lock = client.status(&path).await?.lock;
                Ok(lock.map_or(Ok(()), |lock| {
                    Err(format!("lock {} on {path} is held by {}", lock.id, lock.holder))
                }))
            };
            self.wait.until(is_free).await?;
        }
        let Release { product, version } = self.steps.terraform.release()?;
        let request =
            Redeem { id, path, sha256, client: *product, client_version: version.clone() };
        self.wait
            .until_ready(client, &request.id, async || client.post("runs", &request).await)
            .await
    }

    async fn run(&self, session: &mut Session) -> anyhow::Result<RunRecord> {
        let runner = &self.steps.runner;
        let client = session.client();
        let content = session.wait_for(self.download(&client)).await?;
        let _attachments = verify::verify(&self.plan, &content, &self.steps, session).await?;
        let scratch = scratch_folder()?;
        let file = scratch.path().join("tfplan");
        write_private(&file, &content, IfExists::Fail)
            .context("cannot save the plan; check TMPDIR")?;
        let RunCredential { run_id, token } = session.wait_for(self.redeem(&client)).await?;
        // Someone may take the lock between the wait for it and the client's own try.
        let waits = self.wait.waits().then(|| OsString::from("-lock-timeout=5m"));
        let last: Vec<OsString> =
            waits.into_iter().chain(["-lock=true".into(), file.into()]).collect();
        let mut invocation = self.steps.invocation("apply", &self.steps.arguments.rest, &last)?;
        let agent = format!(
            "{} statekeep-run/{run_id}",
            runner.variables.get("TF_APPEND_USER_AGENT").unwrap_or_default()
        );
        invocation.variables.push(("TF_APPEND_USER_AGENT".into(), agent.trim().into()));

        runner
            .say(format!("Applying plan {} to {} as run {run_id}.", self.plan.id, self.plan.path));
        let leftovers = Leftovers::before(&invocation, None);
        let run_client = client.with_token(&token)?;
        session.watch.hand_over(run_client.clone()).await;
        let code = session.run(&invocation).await;
        drop(scratch);
        session.watch.last_status().await;
        leftovers.report(runner, &self.plan.path, None);
        let finished = finish(&run_client, *code.as_ref().unwrap_or(&1)).await;
        code?;
        let finished = finished.map_err(|error| {
            anyhow!("the verdict is not known: {error}. See `statekeep runs show {run_id}`")
        })?;
        finished.run.context("the client stopped before it had the lock, so this apply changed nothing and used no approval")
    }
}

async fn finish(client: &Client, exit_code: u8) -> Result<FinishedRun, ClientError> {
    let started = Instant::now();
    loop {
        match client.post("runs/finish", &FinishRun { exit_code }).await {
            Err(error) if error.is_outage() && started.elapsed() < VERDICT_WAIT => {
                tokio::time::sleep(POLL).await
            }
            finished => return finished,
        }
    }
}
