//! The steps that Terraform or OpenTofu does.

use std::cell::OnceCell;
use std::path::Path;

use serde_json::Value;
use statekeep_api::child;
use statekeep_check::report::Severity;
use statekeep_formats::lockfile;
use statekeep_runner::terraform::{Terraform, scratch_folder};
use tempfile::TempDir;

use super::{Finding, Missing, Outcome, Ran, Step, run};

pub fn fmt(terraform: &Terraform, folder: &Path) -> Result<Outcome, Missing> {
    let ran = run(
        child::command(&terraform.program).args(["fmt", "-check", "-recursive", "-no-color"]),
        folder,
    )?;
    let finding = |file: &str| Finding {
        step: Step::Fmt,
        file: file.into(),
        line: None,
        rule: "unformatted".into(),
        severity: Severity::Medium,
        message: "run `fmt`".into(),
    };
    let unknown =
        if matches!(ran.code, Some(0 | 3)) { Vec::new() } else { ran.unknown("fmt").unknown };
    Ok(Outcome {
        findings: ran.stdout.lines().filter(|line| !line.is_empty()).map(finding).collect(),
        unknown,
    })
}

pub fn has_tests(folder: &Path) -> bool {
    let entries = [folder.to_owned(), folder.join("tests")]
        .into_iter()
        .flat_map(std::fs::read_dir)
        .flatten()
        .flatten();
    entries
        .map(|entry| entry.file_name())
        .any(|name| [".tftest.", ".tofutest."].iter().any(|it| name.to_string_lossy().contains(it)))
}

/// A module that is initialised apart, so that its own `.terraform` and lock file stay as they are.
pub struct Workspace<'a> {
    folder: &'a Path,
    data: TempDir,
    had_lock_file: bool,
    /// With what went wrong.
    initialised: OnceCell<Vec<String>>,
}

fn diagnostic(step: Step, it: &Value) -> Finding {
    Finding {
        step,
        file: it["range"]["filename"].as_str().unwrap_or(".").into(),
        line: it["range"]["start"]["line"].as_u64(),
        rule: it["severity"].as_str().unwrap_or_default().into(),
        severity: if it["severity"] == "error" { Severity::High } else { Severity::Low },
        message: it["summary"].as_str().unwrap_or_default().into(),
    }
}

impl<'a> Workspace<'a> {
    pub fn new(folder: &'a Path) -> anyhow::Result<Self> {
        Ok(Self {
            folder,
            data: scratch_folder()?,
            had_lock_file: folder.join(lockfile::FILE_NAME).exists(),
            initialised: OnceCell::new(),
        })
    }

    fn run(&self, terraform: &Terraform, words: &str) -> Result<Ran, Missing> {
        run(
            child::command(&terraform.program)
                .args(words.split_whitespace())
                .arg("-no-color")
                .env("TF_DATA_DIR", self.data.path()),
            self.folder,
        )
    }

    /// Runs it once `init` has worked.
    fn after_init(
        &self,
        terraform: &Terraform,
        words: &str,
        read: impl FnOnce(Ran) -> Outcome,
    ) -> Result<Outcome, Missing> {
        if self.initialised.get().is_none() {
            let lock_file = if self.had_lock_file { "-lockfile=readonly" } else { "" };
            let ran =
                self.run(terraform, &format!("init -backend=false -input=false {lock_file}"))?;
            self.initialised.get_or_init(|| {
                if ran.code == Some(0) { Vec::new() } else { ran.unknown("init").unknown }
            });
        }
        match self.initialised.get().filter(|faults| !faults.is_empty()) {
            Some(faults) => Ok(Outcome { findings: Vec::new(), unknown: faults.clone() }),
            None => self.run(terraform, words).map(read),
        }
    }

    pub fn validate(&self, terraform: &Terraform) -> Result<Outcome, Missing> {
        self.after_init(terraform, "validate -json", |ran| {
            match serde_json::from_str::<Value>(&ran.stdout).unwrap_or_default()["diagnostics"]
                .as_array()
            {
                Some(all) => Outcome {
                    findings: all.iter().map(|it| diagnostic(Step::Validate, it)).collect(),
                    unknown: Vec::new(),
                },
                None => ran.unknown("validate"),
            }
        })
    }

    pub fn test(&self, terraform: &Terraform) -> Result<Outcome, Missing> {
        if !terraform.is_at_least([1, 6]) {
            return Ok(Outcome {
                findings: Vec::new(),
                unknown: vec!["this client cannot run test files; they take 1.6".into()],
            });
        }
        self.after_init(terraform, "test -json", |ran| {
            let events =
                ran.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let findings: Vec<Finding> = events
                .filter(|it| it["diagnostic"].is_object())
                .map(|it| diagnostic(Step::Test, &it["diagnostic"]))
                .collect();
            let is_explained =
                ran.code == Some(0) || findings.iter().any(|it| it.severity == Severity::High);
            Outcome {
                unknown: if is_explained { Vec::new() } else { ran.unknown("test").unknown },
                findings,
            }
        })
    }
}

impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        if !self.had_lock_file {
            // There is none if `init` did not run, or found no provider.
            let _ = std::fs::remove_file(self.folder.join(lockfile::FILE_NAME));
        }
    }
}
