mod client;
mod scanners;

use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use clap::{Args, ValueEnum};
use serde::Serialize;
use statekeep_api::Product;
use statekeep_check::report::Severity;
use statekeep_check::source::Repository;
use statekeep_runner::terraform::Terraform;

use super::check::Scope;
use crate::output::{Output, columns, count, note, one_line};

/// Run the whole gate before a plan: fmt, validate, tflint, trivy or checkov, tests, and check
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep validate
  statekeep validate stacks/app --skip tflint,test

It exits 2 if a step fails, and otherwise 1 if a tool is missing or could not load something.")]
pub struct Validate {
    #[command(flatten)]
    scope: Scope,
    /// Leave these steps out on purpose
    #[arg(long, value_enum, value_delimiter = ',', value_name = "STEP")]
    skip: Vec<Step>,
}

#[derive(Clone, Copy, PartialEq, Serialize, ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Step {
    Check,
    Fmt,
    Validate,
    Tflint,
    /// trivy, or else checkov
    #[value(aliases = ["trivy", "checkov"])]
    Security,
    Test,
}

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Status {
    Passed,
    Skipped,
    Missing,
    Unknown,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    step: Step,
    /// Relative to the folder in which the tool ran, until the report is made.
    file: String,
    line: Option<u64>,
    rule: String,
    severity: Severity,
    message: String,
}

/// What a tool has said. No finding quotes the code, which may hold a secret.
#[derive(Default)]
struct Outcome {
    findings: Vec<Finding>,
    /// What it could not load.
    unknown: Vec<String>,
}

/// The name of a program that is not installed.
struct Missing(String);

#[derive(Serialize)]
struct Row {
    step: Step,
    folder: String,
    status: Status,
    notes: Vec<String>,
}

#[derive(Default, Serialize)]
struct Report {
    steps: Vec<Row>,
    findings: Vec<Finding>,
}

struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

fn run(command: &mut Command, folder: &Path) -> Result<Ran, Missing> {
    let output =
        command.current_dir(folder).env("CHECKPOINT_DISABLE", "1").stdin(Stdio::null()).output();
    let output = output.map_err(|_| Missing(command.get_program().to_string_lossy().into()))?;
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into());
    Ok(Ran { code: output.status.code(), stdout, stderr })
}

impl Ran {
    /// For a tool that gave no report.
    fn unknown(&self, tool: &str) -> Outcome {
        let lines = || self.stderr.lines().map(str::trim).filter(|line| !line.is_empty());
        let cause = lines()
            .find(|line| line.to_lowercase().contains("error"))
            .or(lines().next_back())
            .unwrap_or("it gave no report");
        Outcome { findings: Vec::new(), unknown: vec![format!("{tool}: {cause}")] }
    }
}

/// Tools quote a module's URL, with its password or token.
fn without_credentials(text: &str) -> String {
    let mask = |word: &str| match word.split_once("://") {
        Some((scheme, rest)) => {
            let place = rest.rsplit('@').next().unwrap_or_default().split(['?', ' ', '"']).next();
            format!(
                "{scheme}://{}{}",
                place.unwrap_or_default(),
                &word[word.trim_end_matches([' ', '"']).len()..]
            )
        }
        None => word.into(),
    };
    text.split_inclusive([' ', '"']).map(mask).collect()
}

/// Adds that the tool skipped some files, since only OpenTofu reads them.
fn unless_tofu(outcome: Outcome, is_unread: bool, tool: &str) -> Outcome {
    let note = is_unread.then(|| format!("{tool} does not read .tofu files"));
    Outcome { unknown: outcome.unknown.into_iter().chain(note).collect(), ..outcome }
}

struct Gate<'a> {
    options: &'a Validate,
    repository: &'a Repository,
    report: Report,
}

impl Gate<'_> {
    fn step(&mut self, step: Step, folder: &Path, work: impl FnOnce() -> Result<Outcome, Missing>) {
        let Validate { scope, skip } = self.options;
        let name = scope.name(self.repository, folder);
        let outcome = (!skip.contains(&step)).then(|| {
            note(format!("{step} in {}…", one_line(&name)));
            work()
        });
        let (status, notes) = match outcome {
            None => (Status::Skipped, Vec::new()),
            Some(Err(Missing(tool))) => (
                Status::Missing,
                vec![format!("{tool} is not installed; install it, or pass --skip {step}")],
            ),
            Some(Ok(Outcome { findings, unknown })) => {
                let status = match findings.iter().any(|finding| finding.severity >= scope.severity)
                {
                    true => Status::Failed,
                    false if unknown.is_empty() => Status::Passed,
                    false => Status::Unknown,
                };
                let place = |it: Finding| Finding {
                    file: scope.name(
                        self.repository,
                        &statekeep_runner::checkout::normal(&folder.join(&it.file)),
                    ),
                    message: without_credentials(&it.message),
                    ..it
                };
                self.report.findings.extend(findings.into_iter().map(place));
                (status, unknown.iter().map(|it| without_credentials(it)).collect())
            }
        };
        self.report.steps.push(Row { step, folder: name, status, notes });
    }
}

fn own_check(repository: &Repository, remarks: &mut Vec<String>) -> Outcome {
    let report = statekeep_check::report::check(repository, |file| file.display().to_string());
    // A partial backend is the rule, and is no fault of the code.
    remarks.extend(
        report
            .unknown
            .iter()
            .map(|it| format!("{}: {}", repository.name_of(it.file.as_ref()).display(), it.cause)),
    );
    let findings = report.findings.into_iter().map(|it| Finding {
        step: Step::Check,
        file: it.file,
        line: Some(it.line as u64),
        rule: it.rule.into(),
        severity: it.severity,
        message: it.message,
    });
    Outcome { findings: findings.collect(), unknown: Vec::new() }
}

impl Report {
    fn text(&self) -> String {
        let finding = |it: &Finding| {
            let line = it.line.map(|line| format!(":{line}")).unwrap_or_default();
            [
                format!("{}{line}", it.file),
                it.severity.to_string(),
                format!("{}/{}", it.step, it.rule),
                it.message.clone(),
            ]
        };
        let row = |it: &Row| {
            [it.step.to_string(), it.folder.clone(), it.status.to_string(), it.notes.join("; ")]
        };
        let findings = columns(self.findings.iter().map(finding));
        let steps = columns(self.steps.iter().map(row));
        format!("{findings}\n\n{steps}\n\n{}.", count(self.findings.len(), "finding"))
            .trim_start()
            .into()
    }
}

impl Validate {
    pub fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let repository = &self.scope.read()?;
        let mut gate = Gate { options: &self, repository, report: Report::default() };
        let top = &*repository.folder;
        let terraform = Terraform::find(
            &statekeep_api::child::Variables::of_this_process(),
            Path::new("."),
            None,
        )
        .ok()
        .filter(|it| !it.is_terragrunt);
        let terraform = || terraform.as_ref().ok_or_else(|| Missing("terraform or tofu".into()));
        let mut remarks = Vec::new();
        gate.step(Step::Check, top, || Ok(own_check(repository, &mut remarks)));
        gate.report.steps[0].notes.extend(remarks);
        gate.step(Step::Fmt, top, || client::fmt(terraform()?, top));
        // A module that nothing here calls is validated by itself.
        let called: Vec<_> = repository.modules.values().flat_map(|module| &module.calls).collect();
        for (folder, module) in repository.modules.iter().filter(|(it, _)| it.starts_with(top)) {
            let has_tofu = module.files.iter().any(|(file, _)| {
                file.to_string_lossy().trim_end_matches(".json").ends_with(".tofu")
            });
            let tflint = || Ok(unless_tofu(scanners::tflint(folder, top)?, has_tofu, "tflint"));
            if called.contains(&folder)
                && !client::has_tests(folder)
                && !repository.roots.iter().any(|root| root.folder == *folder)
            {
                gate.step(Step::Tflint, folder, tflint);
                continue;
            }
            let workspace = client::Workspace::new(folder)?;
            gate.step(Step::Validate, folder, || {
                let is_tofu =
                    terraform()?.release().is_ok_and(|it| it.product == Product::OpenTofu);
                Ok(unless_tofu(
                    workspace.validate(terraform()?)?,
                    has_tofu && !is_tofu,
                    "terraform",
                ))
            });
            gate.step(Step::Tflint, folder, tflint);
            if client::has_tests(folder) {
                gate.step(Step::Test, folder, || workspace.test(terraform()?));
            }
        }
        gate.step(Step::Security, top, || scanners::security(top));
        let report = gate.report;
        output.result(&report, || report.text())?;
        let has = |status| report.steps.iter().any(|row| row.status == status);
        Ok(ExitCode::from(
            match (has(Status::Failed), has(Status::Missing) || has(Status::Unknown)) {
                (true, _) => crate::FINDINGS,
                (false, true) => crate::ERROR,
                (false, false) => 0,
            },
        ))
    }
}
