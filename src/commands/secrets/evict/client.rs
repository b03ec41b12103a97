//! Terraform or OpenTofu, run through `statekeep run` with its output held back: a plan prints
//! every secret that nobody marked.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, bail};
use statekeep_api::Product;
use statekeep_formats::plan::{Action, Plan};
use statekeep_scan::mask::Masker;
use tempfile::TempDir;

use crate::locate::Which;
use crate::terraform::{Terraform, scratch_folder};

pub struct Client<'a> {
    program: String,
    pub is_opentofu: bool,
    pub has_removed_blocks: bool,
    which: &'a Which,
    plan_arguments: &'a [OsString],
    masker: &'a Masker<'a>,
    /// Private, since a saved plan holds the state.
    scratch: TempDir,
}

impl<'a> Client<'a> {
    pub fn find(
        which: &'a Which,
        plan_arguments: &'a [OsString],
        masker: &'a Masker<'a>,
    ) -> anyhow::Result<Self> {
        let terraform = Terraform::find(None)?;
        anyhow::ensure!(
            !terraform.is_terragrunt,
            "a Terragrunt unit's code cannot be edited here; remove the resources from its module, and use `statekeep state edit`"
        );
        let is_opentofu = terraform.release()?.product == Product::OpenTofu;
        // OpenTofu's `removed` block takes a `lifecycle` from 1.10.
        let has_removed_blocks = terraform.is_at_least([1, if is_opentofu { 10 } else { 7 }]);
        let (program, scratch) = (terraform.program, scratch_folder()?);
        Ok(Self {
            program,
            is_opentofu,
            has_removed_blocks,
            which,
            plan_arguments,
            masker,
            scratch,
        })
    }

    fn plan_file(&self) -> PathBuf {
        self.scratch.path().join("tfplan")
    }

    fn run(
        &self,
        subcommand: &[&str],
        arguments: impl IntoIterator<Item = OsString>,
    ) -> anyhow::Result<()> {
        let log = self.scratch.path().join("errors");
        #[expect(clippy::disallowed_methods, reason = "it is this program, and needs the token")]
        let mut command = Command::new(std::env::current_exe()?);
        command
            .arg("run")
            .args(self.which.arguments())
            .arg("--")
            .arg(&self.program)
            .args(subcommand);
        if command
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&log)?)
            .status()?
            .success()
        {
            return Ok(());
        }
        let shown = |line: &str| {
            if self.masker.is_secret(line.trim()) {
                "(a line with a secret)\n".into()
            } else {
                format!("{line}\n")
            }
        };
        let errors: String =
            String::from_utf8_lossy(&std::fs::read(log)?).lines().map(shown).collect();
        bail!("`{} {}` failed:\n{errors}", self.program, subcommand.join(" "))
    }

    /// Plans, and returns what the plan would do apart from reading.
    pub fn plan(&self) -> anyhow::Result<Vec<(String, Action)>> {
        let out =
            ["-no-color".into(), "-input=false".into(), "-out".into(), self.plan_file().into()];
        self.run(&["plan"], self.plan_arguments.iter().cloned().chain(out))?;
        let plan =
            Plan::read(&std::fs::read(self.plan_file())?).context("the plan cannot be checked")?;
        let changes =
            plan.changes().filter(|it| !matches!(it.action, Action::Nothing | Action::Read));
        Ok(changes.map(|change| (change.key.address, change.action)).collect())
    }

    pub fn apply_last_plan(&self) -> anyhow::Result<()> {
        self.run(&["apply"], ["-no-color".into(), "-input=false".into(), self.plan_file().into()])
    }

    pub fn remove_from_state(&self, addresses: impl Iterator<Item = String>) -> anyhow::Result<()> {
        self.run(&["state", "rm"], addresses.map(OsString::from))
    }
}
