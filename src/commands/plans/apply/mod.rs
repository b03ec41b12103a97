mod automatic;
mod find;
mod many;
mod one;
mod patience;
mod preflight;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use statekeep_api::{IdQuery, Plan, Product, RunRecord, StatePath, Verdict};

use self::patience::Patience;
use super::roots::Many;
use super::runs;
use super::steps::Arguments;
use crate::connect;
use crate::locate::Which;
use crate::output::Output;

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
    arguments: Arguments,
}

fn exit_code(run: &RunRecord) -> u8 {
    match run.run.verdict {
        Verdict::Complete => 0,
        Verdict::Violation => crate::FINDINGS,
        Verdict::Incomplete | Verdict::Running => crate::ERROR,
    }
}

impl Apply {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let patience = Patience::new(self.wait.then(|| self.timeout.unwrap_or(Duration::MAX)));
        if let Some(roots) = self.many.roots(self.env.as_deref(), &self.arguments)? {
            return many::apply(roots, &self.arguments, &patience, output).await;
        }
        let run = self.apply_one(&patience).await?;
        output.result(&run, || runs::outcome(&run))?;
        Ok(ExitCode::from(exit_code(&run)))
    }

    async fn apply_one(self, patience: &Patience) -> anyhow::Result<RunRecord> {
        let Self { id, path, env, arguments, .. } = self;
        let Some(id) = id else {
            let target = Which::new(path, env).for_root(Path::new("."))?;
            return one::apply(&target, None, &arguments, patience).await;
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
            return one::apply_edit(&plan, patience).await;
        }
        let target = Which::new(Some(plan.path.clone()), env).for_root(Path::new("."))?;
        one::apply(&target, Some(plan), &arguments, patience).await
    }
}
