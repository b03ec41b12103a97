use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde::Serialize;
use statekeep_api::{DriftCheck, DriftResult, ReportDrift, StatePath};
use statekeep_formats::plan::{NotAPlan, Plan};
use statekeep_scan::mask::Masker;
use statekeep_scan::{Catalog, Scanner};

use super::steps::{Arguments, Steps};
use crate::locate::Which;
use crate::output::{Output, note, one_line};

/// Check whether the infrastructure still matches the state and the code
#[derive(Args)]
#[command(after_help = "Example:
  statekeep drift prod/network

It exits as `plan -detailed-exitcode` does: 0 for no changes, 1 for an error, 2 for changes.
`statekeep state list` shows when each path was last checked.")]
pub struct Drift {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    arguments: Arguments,
}

#[derive(Serialize)]
struct Findings {
    path: StatePath,
    result: DriftResult,
    /// Changed or deleted outside Terraform.
    outside: Vec<String>,
    /// The code asks for something that has not been applied.
    unapplied: Vec<String>,
}

fn classify(file: &[u8]) -> Result<[Vec<String>; 2], NotAPlan> {
    let (plan, catalog) = (Plan::read(file)?, Catalog::built_in());
    let (drift, masker) =
        (plan.drift()?, Masker::new(&Scanner::new(&catalog), &[&plan.entries()?]));
    Ok([drift.outside, drift.unapplied]
        .map(|list| list.iter().map(|address| masker.name(address)).collect()))
}

fn describe(Findings { path, result, outside, unapplied }: &Findings) -> String {
    let section = |(title, addresses): (&str, &Vec<String>)| {
        let lines: String =
            addresses.iter().map(|address| format!("  {}\n", one_line(address))).collect();
        if lines.is_empty() { lines } else { format!("{title}:\n{lines}") }
    };
    let verdict = if *result == DriftResult::Clean { "nothing" } else { "something" };
    let sections = [("Changed outside Terraform", outside), ("Code not yet applied", unapplied)];
    sections.map(section).concat() + &format!("An apply to {path} would change {verdict}.")
}

impl Drift {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let (steps, session) = Steps::begin(self.which, self.arguments).await?;
        let check = session.within(async |session, status| {
            let planned = steps.plan(session).await;
            let result = match planned {
                Ok((_, false)) => DriftResult::Clean,
                Ok((_, true)) => DriftResult::Changes,
                Err(_) => DriftResult::Error,
            };
            let lists = planned.as_ref().ok().map(|(file, _)| classify(file)).transpose();
            let lists = lists.inspect_err(|cause| {
                note(format!("warning: the plan's changes cannot be told apart: {cause}"))
            });
            let [outside, unapplied] = lists.ok().flatten().unwrap_or_default();
            let report = ReportDrift {
                path: status.path.clone(),
                result,
                outside: outside.len() as u32,
                unapplied: unapplied.len() as u32,
            };
            let recorded = session.client().post::<DriftCheck>("drift", &report).await;
            planned?;
            recorded.context("the result could not be recorded")?;
            Ok(Findings { path: status.path, result, outside, unapplied })
        });
        let findings = check.await?;
        output.result(&findings, || describe(&findings))?;
        Ok(ExitCode::from(if findings.result == DriftResult::Clean { 0 } else { crate::FINDINGS }))
    }
}
