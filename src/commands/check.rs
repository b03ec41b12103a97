use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use statekeep_check::report::{self, Finding, Report, Severity};
use statekeep_check::rules;
use statekeep_check::source::{Options, Repository};
use statekeep_scan::sarif;

use super::scan::Schemas;
use crate::output::{Format, Output, columns, count, note, one_line};

/// Check configuration, lock files and pipelines for what endangers a state; needs no server
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep check
  statekeep check stacks --base origin/main --format sarif

It exits 2 if a finding reaches --severity. `# statekeep:ignore RULE: REASON` above a line lets one stay.")]
pub struct Check {
    #[command(flatten)]
    scope: Scope,
    /// List the rules, and check nothing
    #[arg(long)]
    rules: bool,
}

#[derive(Args)]
pub struct Scope {
    /// A root, or a repository of many
    #[arg(default_value = ".", value_name = "DIR")]
    pub folder: PathBuf,
    /// Fail from this severity up: low, medium or high
    #[arg(long, default_value = "medium")]
    pub severity: Severity,
    /// The Git branch or commit to compare lock files with [default: HEAD]
    #[arg(long)]
    base: Option<String>,
    /// The rest of a partial backend configuration, as for `init`; repeat it for more
    #[arg(long, value_name = "FILE|KEY=VALUE")]
    backend_config: Vec<String>,
    #[command(flatten)]
    schemas: Schemas,
}

impl Scope {
    pub fn read(&self) -> anyhow::Result<Repository> {
        let options =
            Options { base: self.base.clone(), backend_configs: self.backend_config.clone() };
        let repository = Repository::read(&self.folder, &options, self.schemas.catalog()?)?;
        statekeep_check::rules::require_known(&repository)?;
        anyhow::ensure!(
            repository.files > 0,
            "{} has no configuration or pipeline; name a folder that has",
            self.folder.display()
        );
        Ok(repository)
    }

    /// As the user would write it from here.
    pub fn name(&self, repository: &Repository, file: &Path) -> String {
        let name: PathBuf = self.folder.join(repository.name_of(file)).components().collect();
        name.strip_prefix(".")
            .ok()
            .filter(|rest| rest.iter().next().is_some())
            .unwrap_or(&name)
            .display()
            .to_string()
    }

    pub fn check(&self, repository: &Repository) -> Report {
        report::check(repository, |file| self.name(repository, file))
    }
}

fn text(report: &Report) -> String {
    let mut text = String::new();
    for findings in report.findings.chunk_by(|a, b| a.file == b.file) {
        let row = |it: &Finding| {
            [it.line.to_string(), it.severity.to_string(), it.rule.into(), it.message.clone()]
        };
        let heading = ["LINE", "SEVERITY", "RULE", ""].map(String::from);
        text += &format!(
            "{}\n{}\n\n",
            one_line(&findings[0].file),
            columns([heading].into_iter().chain(findings.iter().map(row)))
        );
    }
    let fixes: BTreeMap<_, _> = report.findings.iter().map(|it| (it.rule, it.fix)).collect();
    if !fixes.is_empty() {
        text += &(columns(fixes.into_iter().map(|(rule, fix)| [rule.into(), fix.into()])) + "\n\n");
    }
    text += &format!(
        "{} in {} and {}",
        count(report.findings.len(), "finding"),
        count(report.files, "file"),
        count(report.roots, "root")
    );
    let others = [(report.ignored.len(), "ignored"), (report.unknown.len(), "unknown")];
    text.extend(
        others
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, what)| format!("; {number} {what}")),
    );
    text + "."
}

fn as_sarif(report: &Report, problems: &[String]) -> serde_json::Value {
    let result = |it: &Finding| {
        let level = ["note", "warning", "error"][it.severity as usize];
        sarif::result(
            it.rule,
            level,
            &format!("{}. {}.", it.message, it.fix),
            (&it.file, it.line),
            it.reason.as_deref(),
        )
    };
    let rules = rules::ALL.iter().map(|rule| (rule.id.into(), rule.summary));
    sarif::log(rules, report.findings.iter().chain(&report.ignored).map(result), problems)
}

impl Check {
    pub fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        if self.rules {
            let row = |rule: &&rules::Rule| {
                [rule.id.into(), rule.severity.to_string(), rule.summary.into(), rule.fix.into()]
            };
            output.list(("rules", rules::ALL), "", ["RULE", "SEVERITY", "FINDS", "FIX"], row)?;
            return Ok(ExitCode::SUCCESS);
        }
        let report = self.scope.check(&self.scope.read()?);
        let problems: Vec<String> = report
            .unknown
            .iter()
            .map(|it| format!("{}:{}: {}", it.file, it.line, it.cause))
            .collect();
        problems.iter().for_each(|problem| note(format!("unknown: {}", one_line(problem))));
        match output.format {
            Format::Sarif => output.json(&as_sarif(&report, &problems))?,
            _ => output.result(&report, || text(&report))?,
        }
        let fails = report.findings.iter().any(|finding| finding.severity >= self.scope.severity);
        Ok(ExitCode::from(if fails { crate::FINDINGS } else { 0 }))
    }
}
