use std::path::Path;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde::Serialize;
use statekeep_api::Masked;
use statekeep_api::{DriftCheck, DriftResult, ReportDrift, StatePath};
use statekeep_check::project::Target;
use statekeep_formats::plan::{NotAPlan, Plan};
use statekeep_scan::Catalog;
use statekeep_scan::mask::Masker;

use super::roots::{Many, affect_unit};
use super::steps::{Arguments, Steps};
use crate::checkout::changes::Changes;
use crate::commands::run::Session;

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
    outside: Vec<Masked>,
    /// The code asks for something that has not been applied.
    unapplied: Vec<Masked>,
}

fn classify(plan: &Plan) -> Result<[Vec<Masked>; 2], NotAPlan> {
    let (drift, catalog) = (plan.drift()?, Catalog::built_in());
    #[expect(
        clippy::disallowed_methods,
        reason = "its caller holds the plan, and so the whole state"
    )]
    let masker = Masker::offline(&catalog, &[&plan.entries()?]);
    Ok([drift.outside, drift.unapplied]
        .map(|list| list.iter().map(|address| masker.name(address)).collect()))
}

/// Plans, and returns whether an apply would change anything, and the two lists. The plan decides,
/// since a wrapper around the client may turn its exit code for changes into 0.
async fn judge(steps: &Steps, session: &mut Session) -> anyhow::Result<(bool, [Vec<Masked>; 2])> {
    let (file, client_says) = steps.plan(session).await?;
    let warn = |cause: NotAPlan| {
        note(format!("warning: the plan's changes cannot be told apart: {cause}"))
    };
    match Plan::read(&file) {
        Ok(plan) => {
            anyhow::ensure!(!plan.has_errored(), "`plan` failed; the client's error is above");
            let lists = classify(&plan).map_err(warn).unwrap_or_default();
            let is_refresh = plan.mode() == "refresh-only" && !lists[0].is_empty();
            let has_changes =
                plan.changes().chain(plan.output_changes()).any(|it| it.does_something());
            Ok((client_says || has_changes || is_refresh, lists))
        }
        Err(cause) => {
            warn(cause);
            Ok((
                client_says || shows_changes(&steps.show(session, &file).await?)?,
                Default::default(),
            ))
        }
    }
}

/// By the client's own JSON of a plan.
fn shows_changes(shown: &serde_json::Value) -> anyhow::Result<bool> {
    anyhow::ensure!(shown["errored"] != true, "`plan` failed; the client's error is above");
    let acts = |change: &serde_json::Value| {
        change["actions"][0] != "no-op" || change["importing"].is_object()
    };
    let mut resources = shown["resource_changes"].as_array().into_iter().flatten();
    let mut outputs = shown["output_changes"].as_object().into_iter().flat_map(|all| all.values());
    Ok(resources.any(|it| acts(&it["change"]) || it["previous_address"].is_string())
        || outputs.any(acts))
}

fn describe(Findings { path, result, outside, unapplied }: &Findings) -> String {
    let section = |(title, addresses): (&str, &Vec<Masked>)| {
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
                if !affect_unit(changes, target, arguments, &unit)? {
                    return Ok(None);
                }
                unit.inputs_from(session, &steps.terraform).await?;
            }
            steps.init(session).await?;
            judge(&steps, session).await.map(Some)
        };
        let Some(planned) = plan.await.transpose() else { return Ok(None) };
        let result = match planned {
            Ok((false, _)) => DriftResult::Clean,
            Ok((true, _)) => DriftResult::Changes,
            Err(_) => DriftResult::Error,
        };
        let [outside, unapplied] =
            planned.as_ref().map(|(_, lists)| lists.clone()).unwrap_or_default();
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
        if let Some(mut roots) = self.many.roots(self.which.environment(), &self.arguments)? {
            for target in roots.targets.clone() {
                let checked = match roots.enter(&target).await? {
                    Ok(()) => check(&target, &self.arguments, &roots.changes).await,
                    Err(error) => Err(error),
                };
                all.extend(checked.unwrap_or_else(|error| {
                    note(format!("error: {error:#}"));
                    Some(Findings {
                        path: target.path,
                        result: DriftResult::Error,
                        outside: Vec::new(),
                        unapplied: Vec::new(),
                    })
                }));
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
