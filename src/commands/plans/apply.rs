use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use clap::Args;
use statekeep_api::{
    Client, ClientError, FinishRun, FinishedRun, IdQuery, Plan, Redeem, RunCredential, RunRecord,
    Verdict,
};
use statekeep_formats::plan;
use statekeep_seal::files::{IfExists, write_private};
use statekeep_seal::sha256_hex;

use super::steps::{Arguments, Steps};
use super::{preflight, runs};
use crate::commands::run::{Leftovers, Session, say};
use crate::commands::state::status;
use crate::connect::{Connection, variable};
use crate::locate::Which;
use crate::output::Output;
use crate::terraform::{Terraform, scratch_folder};

const POLL: Duration = Duration::from_secs(2);
/// How long to try for the verdict while the server is away.
const VERDICT_WAIT: Duration = Duration::from_secs(30);

/// Apply an approved plan, once
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep apply 4f9c2a7d1e0b8365
  statekeep apply 4f9c2a7d1e0b8365 --wait --timeout 2h

Run it in a checkout of the code that was planned, on any machine.
It exits with 0 when the run is complete, 2 on a violation, and 1 otherwise.")]
pub struct Apply {
    /// The plan
    id: String,
    /// Wait for the approval and for the lock
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long [default: when the plan expires]
    #[arg(long, requires = "wait", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    arguments: Arguments,
}

struct Application {
    plan: Plan,
    steps: Steps,
    /// Set under `--wait`.
    patience: Option<Duration>,
    started: Instant,
}

impl Apply {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let connection = Connection::from_environment().await?;
        let plan: Plan = connection.client.get("plans/status", &IdQuery { id: self.id }).await?;
        let steps = Steps::new(Terraform::find(Some(plan.client))?, self.arguments)?;
        preflight::require_client(&plan, &steps.terraform)?;
        let session =
            steps.session(connection, Which::named(&plan.path).for_root(Path::new("."))?)?;
        let patience = self.wait.then(|| self.timeout.unwrap_or(Duration::MAX));
        let application = Application { plan, steps, patience, started: Instant::now() };
        let run = session.within(async |session, _| application.carry_out(session).await).await?;
        output.result(&run, || runs::outcome(&run))?;
        Ok(ExitCode::from(match run.run.verdict {
            Verdict::Complete => 0,
            Verdict::Violation => crate::FINDINGS,
            Verdict::Incomplete | Verdict::Running => crate::ERROR,
        }))
    }
}

impl Application {
    /// Under `--wait`, tries again for as long as `attempt` says what it is waiting for.
    async fn patiently<T>(
        &self,
        attempt: impl AsyncFn() -> Result<Result<T, String>, ClientError>,
    ) -> anyhow::Result<T> {
        let mut said = String::new();
        loop {
            let cause = match attempt().await {
                Ok(Ok(done)) => return Ok(done),
                Ok(Err(cause)) => cause,
                Err(error) if error.is_outage() && self.patience.is_some() => error.to_string(),
                Err(error) => return Err(error.into()),
            };
            ensure!(
                self.patience.is_some_and(|patience| self.started.elapsed() < patience),
                "{cause}"
            );
            let brief = crate::output::first_sentence(&cause);
            if said != brief {
                say(format!("Waiting: {brief}."));
                said = brief;
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn download(&self, client: &Client) -> anyhow::Result<Bytes> {
        let query = IdQuery { id: self.plan.id.clone() };
        let is_pending = async || {
            let plan: Plan = client.get("plans/status", &query).await?;
            Ok::<_, ClientError>(plan.status == statekeep_api::PlanStatus::Pending)
        };
        // Every refused download is an event, so only the first is tried blind.
        let refusal = std::cell::RefCell::new(None::<String>);
        let file = self.patiently(async || {
            let earlier = refusal.borrow().clone();
            if let Some(cause) = earlier
                && is_pending().await?
            {
                return Ok(Err(cause));
            }
            match client.download("plans/content", &query).await {
                Ok(download) => download.whole().await.map(Ok),
                Err(error) if error.code() == Some("not_approved") => {
                    refusal.replace(Some(error.to_string()));
                    Ok(Err(error.to_string()))
                }
                Err(error) => Err(error),
            }
        });
        let file = file.await?;
        ensure!(
            sha256_hex(&file) == self.plan.sha256,
            "the download is not the plan that was approved; try again"
        );
        Ok(file)
    }

    async fn redeem(&self, client: &Client) -> anyhow::Result<RunCredential> {
        let Plan { id, path, sha256, .. } = self.plan.clone();
        if self.patience.is_some() {
            let is_free = async || {
                let lock = status(client, &path).await?.lock;
                Ok(lock.map_or(Ok(()), |lock| {
                    Err(format!("lock {} on {path} is held by {}", lock.id, lock.holder))
                }))
            };
            self.patiently(is_free).await?;
        }
        let Terraform { product, version, .. } = &self.steps.terraform;
        let request =
            Redeem { id, path, sha256, client: *product, client_version: version.clone() };
        Ok(client.post("runs", &request).await?)
    }

    async fn carry_out(&self, session: &mut Session) -> anyhow::Result<RunRecord> {
        let client = session.client();
        let content = session.wait_for(self.download(&client)).await?;
        let saved = plan::Plan::read(&content).context("the plan cannot be read")?;
        preflight::require_lock_file(&saved)?;
        preflight::require_variables(&saved, &self.steps.arguments.rest)?;
        drop(saved);
        self.steps.init(session).await?;

        let scratch = scratch_folder()?;
        let file = scratch.path().join("tfplan");
        write_private(&file, &content, IfExists::Fail)
            .context("cannot save the plan; check TMPDIR")?;
        let credential = session.wait_for(self.redeem(&client)).await?;
        // Someone may take the lock between the wait above and the client's own try.
        let waits = self.patience.map(|_| OsString::from("-lock-timeout=5m"));
        let last: Vec<OsString> =
            waits.into_iter().chain(["-lock=true".into(), file.into()]).collect();
        let mut invocation = self.steps.invocation("apply", &self.steps.arguments.rest, &last)?;
        let agent = format!(
            "{} statekeep-run/{}",
            variable("TF_APPEND_USER_AGENT").unwrap_or_default(),
            credential.run_id
        );
        invocation.variables.push(("TF_APPEND_USER_AGENT".into(), agent.trim().into()));

        say(format!(
            "Applying plan {} to {} as run {}.",
            self.plan.id, self.plan.path, credential.run_id
        ));
        let leftovers = Leftovers::before(&invocation, None);
        session.watch.client = client.with_token(&credential.token)?;
        let code = session.run(&invocation).await;
        drop(scratch);
        session.watch.last_status().await;
        leftovers.report(&self.plan.path, None);
        let finished = finish(&session.client(), *code.as_ref().unwrap_or(&1)).await;
        code?;
        let unknown = |error| {
            anyhow!(
                "the verdict is not known: {error}. See `statekeep runs show {}`",
                credential.run_id
            )
        };
        match finished.map_err(unknown)?.run {
            Some(run) => Ok(run),
            None => bail!(
                "the client stopped before it had the lock, so this apply changed nothing and used no approval"
            ),
        }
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
