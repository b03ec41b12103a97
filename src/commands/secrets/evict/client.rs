//! Terraform or OpenTofu, run through `statekeep run` with its output held back: a plan prints
//! every secret that nobody marked.

use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, bail};
use statekeep_api::Product;
use statekeep_check::project::Target;
use statekeep_formats::plan::{Action, Plan};
use statekeep_runner::Runner;
use statekeep_runner::session::{Invocation, Streams};
use statekeep_runner::terraform::{Terraform, scratch_folder};
use statekeep_scan::mask::Masker;
use tempfile::TempDir;

use crate::host;

pub struct Client<'a> {
    pub runner: Runner,
    program: String,
    pub is_opentofu: bool,
    pub has_removed_blocks: bool,
    target: &'a Target,
    plan_arguments: &'a [OsString],
    masker: &'a Masker<'a>,
    /// Private, since a saved plan holds the state.
    scratch: TempDir,
}

impl<'a> Client<'a> {
    pub fn find(
        target: &'a Target,
        plan_arguments: &'a [OsString],
        masker: &'a Masker<'a>,
    ) -> anyhow::Result<Self> {
        let runner = host::runner()?;
        let terraform = Terraform::find(&runner.variables, &target.folder, None)?;
        anyhow::ensure!(
            !terraform.is_terragrunt,
            "a Terragrunt unit's code cannot be edited here; remove the resources from its module, and use `statekeep state edit`"
        );
        let is_opentofu = terraform.release()?.product == Product::OpenTofu;
        // OpenTofu's `removed` block takes a `lifecycle` from 1.10.
        let has_removed_blocks = terraform.is_at_least([1, if is_opentofu { 10 } else { 7 }]);
        Ok(Self {
            runner,
            program: terraform.program,
            is_opentofu,
            has_removed_blocks,
            target,
            plan_arguments,
            masker,
            scratch: scratch_folder()?,
        })
    }

    fn plan_file(&self) -> PathBuf {
        self.scratch.path().join("tfplan")
    }

    async fn run(
        &self,
        subcommand: &[&str],
        arguments: impl IntoIterator<Item = OsString>,
    ) -> anyhow::Result<()> {
        let log = self.scratch.path().join("errors");
        let words =
            [&*self.program].into_iter().chain(subcommand.iter().copied()).map(OsString::from);
        let mut invocation = Invocation::new(
            &self.runner.variables,
            &self.target.folder,
            words.chain(arguments).collect(),
        )?;
        invocation.streams = Streams::ErrorsTo(File::create(&log)?);
        if statekeep_runner::run::run(&self.runner, &invocation, Some(self.target)).await? == 0 {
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
    pub async fn plan(&self) -> anyhow::Result<Vec<(String, Action)>> {
        let out =
            ["-no-color".into(), "-input=false".into(), "-out".into(), self.plan_file().into()];
        self.run(&["plan"], self.plan_arguments.iter().cloned().chain(out)).await?;
        let plan =
            Plan::read(&std::fs::read(self.plan_file())?).context("the plan cannot be checked")?;
        let changes =
            plan.changes().filter(|it| !matches!(it.action, Action::Nothing | Action::Read));
        Ok(changes.map(|change| (change.key.address, change.action)).collect())
    }

    pub async fn apply_last_plan(&self) -> anyhow::Result<()> {
        self.run(&["apply"], ["-no-color".into(), "-input=false".into(), self.plan_file().into()])
            .await
    }

    pub async fn remove_from_state(
        &self,
        addresses: impl Iterator<Item = String>,
    ) -> anyhow::Result<()> {
        self.run(&["state", "rm"], addresses.map(OsString::from)).await
    }
}
