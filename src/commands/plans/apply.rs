use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use statekeep_api::{IdQuery, Plan, Product, RunRecord, StatePath, Verdict};
use statekeep_runner::Runner;
use statekeep_runner::apply::rollout::{self, Outcome, Report};
use statekeep_runner::apply::{WaitPolicy, apply, apply_edit};

use super::options::{ClientOptions, Many};
use super::runs;
use crate::locate::Which;
use crate::output::Output;
use crate::{connect, host};

/// Apply an approved plan, once
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep apply 4f9c2a7d1e0b8365
  statekeep apply --path prod/network --wait --timeout 2h
  statekeep apply --all --env prod

Run it in a checkout of the code that was planned, on any machine. With no ID it finds the plan that was made from this checkout:
one that is approved, or your own. A destroy or a partial plan must be named.
It exits with 0 when all is applied, 2 on a violation, and 1 otherwise.")]
pub struct Apply {
    /// The plan, or the state edit
    #[arg(conflicts_with_all = ["all", "changed_since"])]
    id: Option<String>,
    /// The state [default: the plan's, or this folder's from .statekeep.hcl]
    #[arg(long)]
    path: Option<StatePath>,
    /// Which environment in .statekeep.hcl
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
    #[command(flatten)]
    many: Many,
    /// Wait for the approval, the maintenance window and the lock
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long [default: when the plan expires]
    #[arg(long, requires = "wait", value_name = "DURATION", value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    client: ClientOptions,
}

fn exit_code(run: &RunRecord) -> u8 {
    match run.run.verdict {
        Verdict::Complete => 0,
        Verdict::Violation => crate::FINDINGS,
        Verdict::Incomplete | Verdict::Running => crate::ERROR,
    }
}

fn print_rollout(mut reports: Vec<Report>, output: &Output) -> anyhow::Result<ExitCode> {
    for Report { message, run, .. } in &mut reports {
        message.extend(run.as_ref().map(runs::outcome));
    }
    let line = |Report { path, outcome, message, .. }: &Report| {
        format!("{path}: {outcome}. {message}").trim_end().to_owned() + "\n"
    };
    output.result(&serde_json::json!({"roots": reports}), || reports.iter().map(line).collect())?;
    let code = |report: &Report| match report.outcome {
        Outcome::Applied | Outcome::Unchanged => 0,
        _ => report.run.as_ref().map_or(crate::ERROR, exit_code),
    };
    Ok(ExitCode::from(reports.iter().map(code).max().unwrap_or(0)))
}

impl Apply {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let runner = &host::runner()?;
        let arguments = &self.client.arguments();
        let wait =
            WaitPolicy::new(runner, self.wait.then(|| self.timeout.unwrap_or(Duration::MAX)));
        if let Some(roots) = self.many.roots(runner, self.env.as_deref(), arguments)? {
            return print_rollout(rollout::apply(runner, roots, arguments, &wait).await?, output);
        }
        let run = self.apply_one(runner, &wait).await?;
        output.result(&run, || runs::outcome(&run))?;
        Ok(ExitCode::from(exit_code(&run)))
    }

    async fn apply_one(self, runner: &Runner, wait: &WaitPolicy) -> anyhow::Result<RunRecord> {
        let arguments = self.client.arguments();
        let Self { id, path, env, .. } = self;
        let Some(id) = id else {
            let target = Which::new(path, env).for_root(Path::new("."))?;
            return apply(runner, &target, None, &arguments, wait).await;
        };
        let client = connect::client().await?;
        let plan: Plan = client.get("plans/status", &IdQuery { id }).await?;
        if let Some(other) = path.filter(|path| *path != plan.path) {
            anyhow::bail!(
                "plan {} is for {}, not {other}; correct --path, or leave it out",
                plan.id,
                plan.path
            );
        }
        if plan.client == Product::Statekeep {
            return apply_edit(runner, &plan, wait).await;
        }
        let target = Which::new(Some(plan.path.clone()), env).for_root(Path::new("."))?;
        apply(runner, &target, Some(plan), &arguments, wait).await
    }
}
