//! The apply of one plan.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use bytes::Bytes;
use statekeep_api::{
    Client, ClientError, FinishRun, FinishedRun, IdQuery, Plan, PlanStatus, Product, Redeem,
    RunCredential, RunRecord,
};
use statekeep_check::project::Target;
use statekeep_formats::plan::{self, notes::Notes};
use statekeep_seal::files::{IfExists, write_private};
use statekeep_seal::sha256_hex;

use super::patience::{POLL, Patience};
use super::preflight::unfit;
use super::{automatic, find, preflight};
use crate::checkout::Checkout;
use crate::checkout::attachments::Restored;
use crate::checkout::{scripts, tree};
use crate::commands::plans::steps::{Arguments, Steps};
use crate::commands::run::{Leftovers, Session, say};
use crate::commands::state::status;
use crate::connect::{Connection, variable};
use crate::terraform::{self, Release, Terraform, scratch_folder};

/// How long to try for the verdict while the server is away.
const VERDICT_WAIT: Duration = Duration::from_secs(30);

struct Application<'a> {
    plan: Plan,
    steps: Steps,
    patience: &'a Patience,
}

/// With no plan given, it takes the one for this checkout. The root must be the current folder.
pub async fn apply(
    target: &Target,
    plan: Option<Plan>,
    arguments: &Arguments,
    patience: &Patience,
) -> anyhow::Result<RunRecord> {
    let (steps, session) =
        Steps::begin(target, arguments, plan.as_ref().map(|plan| plan.client)).await?;
    let run = session.within(async |session, status| {
        let client = session.client();
        let plan = match plan {
            Some(plan) => plan,
            None => {
                let find = async {
                    let applier = find::Applier::of(&client, &status).await?;
                    find::for_this_checkout(&client, target, patience, &applier).await
                };
                session.wait_for(find).await?
            }
        };
        let is_another = plan.client == Product::OpenTofu
            && steps.terraform.program == "terraform"
            && !terraform::is_named();
        let terraform =
            if is_another { Terraform::find(Some(plan.client))? } else { steps.terraform };
        // Nobody should wait for an approval only to hear this.
        if plan.status != PlanStatus::Approved {
            preflight::require_client(&plan, &terraform)?;
        }
        Application { plan, steps: Steps { terraform, ..steps }, patience }.carry_out(session).await
    });
    run.await
}

/// A state edit needs no client and no checkout.
pub async fn apply_edit(plan: &Plan, patience: &Patience) -> anyhow::Result<RunRecord> {
    let session = Session::new(Connection::from_environment().await?, None)?;
    let run = session.around(async |session, _| {
        let (client, request) = (session.client(), IdQuery { id: plan.id.clone() });
        session
            .wait_for(patience.until_ready(&client, &plan.id, async || {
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
        let file = self.patience.until_ready(client, &query.id, download).await?;
        ensure!(
            sha256_hex(&file) == self.plan.sha256,
            "the download is not the plan that was approved; try again"
        );
        Ok(file)
    }

    async fn redeem(&self, client: &Client) -> anyhow::Result<RunCredential> {
        let Plan { id, path, sha256, .. } = self.plan.clone();
        if self.patience.waits() {
            let is_free = async || {
                let lock = status(client, &path).await?.lock;
                Ok(lock.map_or(Ok(()), |lock| {
                    Err(format!("lock {} on {path} is held by {}", lock.id, lock.holder))
                }))
            };
            self.patience.until(is_free).await?;
        }
        let Release { product, version } = self.steps.terraform.release()?;
        let request =
            Redeem { id, path, sha256, client: *product, client_version: version.clone() };
        self.patience
            .until_ready(client, &request.id, async || client.post("runs", &request).await)
            .await
    }

    /// All that can be checked and made ready while the approval is still unused.
    async fn prepare(&self, session: &mut Session, content: &[u8]) -> anyhow::Result<Restored> {
        let (saved, notes) = (plan::Plan::read_admitted(content), Notes::read(content));
        let (saved, notes) =
            (saved.context("the plan cannot be read")?, notes.context("the plan cannot be read")?);
        let (checkout, Steps { target, terraform, arguments }) = (Checkout::here()?, &self.steps);
        let require_tree = |places: &_| {
            let here = checkout.tree_for(places, &self.plan)?;
            preflight::require_tree(&self.plan, notes.tree.as_ref(), here.as_ref())?;
            let trees = notes.tree.as_ref().zip(here);
            trees.map_or(Ok(()), |(planned, here)| {
                checkout.require_commit(planned, &notes.commit_pack, &here)
            })
        };
        let places = tree::places(target);
        require_tree(&places).map_err(unfit)?;
        preflight::require_lock_file(&saved)?;
        checkout.require_data(target, &notes.attachments).map_err(unfit)?;
        let unit = self.steps.unit(session).await?;
        match &unit {
            Some(unit) => preflight::require_upstreams(
                &self.plan,
                &unit.inputs_from(session, terraform).await?,
            )?,
            // Terragrunt gives the client its variables.
            None => preflight::require_variables(&saved, &arguments.rest)?,
        }
        let initialised = self.steps.init_afresh(session).await;
        preflight::require_client(&self.plan, terraform).and(initialised)?;

        let code = self.steps.code(session, unit.as_ref()).await?;
        code.require_same(&saved, self.plan.client == Product::OpenTofu).map_err(unfit)?;
        // Terragrunt and the client may have shown more places than the code alone did.
        let own = checkout.own_places(target, &code);
        let more = &own | &unit.map(|unit| unit.places(&checkout)).unwrap_or_default();
        if !more.is_subset(&places) {
            require_tree(&more).map_err(unfit)?;
        }
        let here = checkout.scripts(&code, &own)?;
        if let Some(name) = scripts::first_difference(&here, &notes) {
            return Err(unfit(format!(
                "plan {} was made with another {name} than is here now. Its approval is unused; pin each module's source, and plan again",
                self.plan.id
            )));
        }
        automatic::require_confirmed(&self.plan.id, &saved, &self.steps, session).await?;
        checkout.restore(&notes.attachments)
    }

    async fn carry_out(&self, session: &mut Session) -> anyhow::Result<RunRecord> {
        let client = session.client();
        let content = session.wait_for(self.download(&client)).await?;
        let _attachments = self.prepare(session, &content).await?;
        let scratch = scratch_folder()?;
        let file = scratch.path().join("tfplan");
        write_private(&file, &content, IfExists::Fail)
            .context("cannot save the plan; check TMPDIR")?;
        let RunCredential { run_id, token } = session.wait_for(self.redeem(&client)).await?;
        // Someone may take the lock between the wait for it and the client's own try.
        let waits = self.patience.waits().then(|| OsString::from("-lock-timeout=5m"));
        let last: Vec<OsString> =
            waits.into_iter().chain(["-lock=true".into(), file.into()]).collect();
        let mut invocation = self.steps.invocation("apply", &self.steps.arguments.rest, &last)?;
        let agent = format!(
            "{} statekeep-run/{run_id}",
            variable("TF_APPEND_USER_AGENT").unwrap_or_default()
        );
        invocation.variables.push(("TF_APPEND_USER_AGENT".into(), agent.trim().into()));

        say(format!("Applying plan {} to {} as run {run_id}.", self.plan.id, self.plan.path));
        let leftovers = Leftovers::before(&invocation, None);
        let run_client = client.with_token(&token)?;
        session.watch.hand_over(run_client.clone()).await;
        let code = session.run(&invocation).await;
        drop(scratch);
        session.watch.last_status().await;
        leftovers.report(&self.plan.path, None);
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
