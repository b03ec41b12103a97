use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde::Serialize;
use statekeep_api::{DriftCheck, DriftResult, ReportDrift, StatePath};
use statekeep_check::project::Target;
use statekeep_formats::plan::{NotAPlan, Plan};
use statekeep_scan::mask::Masker;
use statekeep_scan::{Catalog, Scanner};

use super::roots::{Changes, Many};
use super::steps::{Arguments, Steps};
use crate::checkout::{Checkout, tree};
use crate::locate::Which;
use crate::output::{Output, note, one_line};

/// Check whether the infrastructure still matches the state and the code
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep drift prod/network
  statekeep drift --all

It exits as `plan -detailed-exitcode` does: 0 for no changes, 1 for an error, 2 for changes.
`statekeep state list` shows when each path was last checked.")]
pub struct Drift {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    many: Many,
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
    let verdict = match result {
        DriftResult::Clean => "an apply would change nothing",
        DriftResult::Changes => "an apply would make changes",
        DriftResult::Error => "it could not be checked",
    };
    let sections = [("Changed outside Terraform", outside), ("Code not yet applied", unapplied)];
    format!("{path}: {verdict}.\n{}", sections.map(section).concat())
}

async fn check(
    target: &Target,
    arguments: &Arguments,
    changes: &Changes,
) -> anyhow::Result<Option<Findings>> {
    let (steps, session) = Steps::begin(target, arguments, None).await?;
    let check = session.within(async |session, status| {
        let plan = async {
            if let Some(unit) = steps.unit(session).await? {
                if !changes.touch(&(&unit.places(&Checkout::here()?) | &tree::places(target))) {
                    return Ok(None);
                }
                unit.inputs_from(session, &steps.terraform).await?;
            }
            steps.init(session).await?;
            steps.plan(session).await.map(Some)
        };
        let Some(planned) = plan.await.transpose() else { return Ok(None) };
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
        Ok(Some(Findings { path: status.path, result, outside, unapplied }))
    });
    check.await
}

impl Drift {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let mut all = Vec::new();
        if let Some(mut roots) = self.many.roots(self.which.environment())? {
            for target in roots.targets.clone() {
                roots.enter(&target).await?;
                all.extend(check(&target, &self.arguments, &roots.changes).await.unwrap_or_else(
                    |error| {
                        note(format!("error: {error:#}"));
                        Some(Findings {
                            path: target.path,
                            result: DriftResult::Error,
                            outside: Vec::new(),
                            unapplied: Vec::new(),
                        })
                    },
                ));
            }
            output.result(&serde_json::json!({"roots": all}), || {
                all.iter().map(describe).collect()
            })?;
        } else {
            all.extend(
                check(&self.which.for_root(Path::new("."))?, &self.arguments, &Changes::default())
                    .await?,
            );
            all.iter().try_for_each(|findings| output.result(findings, || describe(findings)))?;
        }
        let has = |result| all.iter().any(|findings| findings.result == result);
        let codes = [(DriftResult::Error, crate::ERROR), (DriftResult::Changes, crate::FINDINGS)];
        Ok(ExitCode::from(
            codes.into_iter().find(|(result, _)| has(*result)).map_or(0, |(_, code)| code),
        ))
    }
}
