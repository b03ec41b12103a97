use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use statekeep_api::{DriftResult, Masked};
use statekeep_runner::checkout::changes::Changes;
use statekeep_runner::drift::{Findings, check};

use super::options::{ClientOptions, Many};
use crate::host;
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
    client: ClientOptions,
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

impl Drift {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let mut all = Vec::new();
        let runner = &host::runner()?;
        let arguments = &self.client.arguments();
        if let Some(mut roots) = self.many.roots(runner, self.which.environment(), arguments)? {
            for target in roots.targets.clone() {
                roots.require_not_stopped()?;
                let checked = match roots.begin(&target) {
                    Ok(()) => check(runner, &target, arguments, &roots.changes).await,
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
                check(
                    runner,
                    &self.which.for_root(Path::new("."))?,
                    arguments,
                    &Changes::default(),
                )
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
