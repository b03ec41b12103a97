//! The client's commands that `plan`, `apply` and `drift` run in one root.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use statekeep_api::Product;
use statekeep_check::project::Target;

use crate::checkout::Checkout;
use crate::checkout::code::Code;
use crate::host::Runner;
use crate::session::{Invocation, Session, Streams};
use crate::terraform::{Terraform, scratch_folder};
use crate::terragrunt::Unit;

/// They would take the plan or the state out of statekeep's hands.
const OWN_FLAGS: [&str; 5] = ["out", "state", "state-out", "backup", "lockfile"];

/// The user's own arguments for the client.
#[derive(Clone, Default)]
pub struct Arguments {
    pub init: Vec<OsString>,
    /// For `plan` and `apply`.
    pub rest: Vec<OsString>,
}

impl Arguments {
    /// The var-files among them, for the root in `folder`.
    pub fn places(&self, folder: &Path) -> std::collections::BTreeSet<PathBuf> {
        self.var_files().map(|file| crate::checkout::normal(&folder.join(file))).collect()
    }

    pub fn set_variables(&self) -> bool {
        let mut flags = self.rest.iter().filter_map(|word| word.to_str()?.strip_prefix('-'));
        flags.any(|flag| flag.trim_start_matches('-').starts_with("var"))
    }

    fn var_files(&self) -> impl Iterator<Item = &str> {
        self.rest.iter().enumerate().filter_map(|(index, word)| {
            match word.to_str()?.trim_start_matches('-').strip_prefix("var-file")? {
                "" => self.rest.get(index + 1)?.to_str(),
                rest => rest.strip_prefix('='),
            }
        })
    }
}

pub struct Steps {
    pub runner: Runner,
    pub checkout: Checkout,
    pub target: Target,
    pub terraform: Terraform,
    pub arguments: Arguments,
}

impl Steps {
    pub async fn begin(
        runner: &Runner,
        target: &Target,
        arguments: &Arguments,
        wanted: Option<Product>,
    ) -> anyhow::Result<(Self, Session)> {
        let words = arguments.init.iter().chain(&arguments.rest).filter_map(|word| word.to_str());
        let mut flags = words
            .filter_map(|word| word.strip_prefix('-')?.trim_start_matches('-').split('=').next());
        if let Some(flag) = flags.find(|flag| OWN_FLAGS.contains(flag)) {
            bail!("-{flag} is statekeep's to set; leave it out");
        }
        let steps = Self {
            target: target.clone(),
            runner: runner.clone(),
            checkout: Checkout::open(&target.folder, &runner.variables)?,
            terraform: Terraform::find(&runner.variables, &target.folder, wanted)?,
            arguments: arguments.clone(),
        };
        let session = Session::open(runner, Some(target)).await?;
        session.require_our_backend(&steps.init_invocation()?)?;
        Ok((steps, session))
    }

    fn in_root(&self, words: Vec<OsString>) -> anyhow::Result<Invocation> {
        Invocation::new(&self.runner.variables, &self.checkout.root, words)
    }

    /// `last` comes after the user's arguments, and so wins.
    pub fn invocation(
        &self,
        subcommand: &str,
        given: &[OsString],
        last: &[OsString],
    ) -> anyhow::Result<Invocation> {
        let first = [subcommand, "-input=false"].map(OsString::from);
        let mut invocation =
            self.in_root([&self.terraform.command()[..], &first, given, last].concat())?;
        invocation.streams = Streams::Progress;
        Ok(invocation)
    }

    fn init_invocation(&self) -> anyhow::Result<Invocation> {
        self.invocation("init", &self.arguments.init, &["-lockfile=readonly".into()])
    }

    /// Under Terragrunt, this must come before any command that reaches a state.
    pub async fn unit(&self, session: &mut Session) -> anyhow::Result<Option<Unit>> {
        match self.terraform.is_terragrunt {
            true => Unit::open(session, &self.terraform, &self.checkout, &self.target.path)
                .await
                .map(Some),
            false => Ok(None),
        }
    }

    pub async fn init(&self, session: &mut Session) -> anyhow::Result<()> {
        self.run_init(session, self.init_invocation()?).await
    }

    /// Downloads every module again, since a cache may be old, or come from the planner's job.
    pub async fn init_afresh(&self, session: &mut Session) -> anyhow::Result<()> {
        self.checkout.forget_downloads()?;
        let mut invocation = self.init_invocation()?;
        invocation.variables.extend(
            self.terraform.is_terragrunt.then(|| ("TG_SOURCE_UPDATE".into(), "true".into())),
        );
        self.run_init(session, invocation).await
    }

    /// What the client works on, once it is initialised.
    pub async fn code(&self, session: &mut Session, unit: Option<&Unit>) -> anyhow::Result<Code> {
        match unit {
            Some(unit) => unit.code(session, &self.terraform, &self.checkout).await,
            None => Code::read(&self.checkout, self.checkout.root.clone()),
        }
    }

    /// The lock file is read-only, so that what runs is what was committed.
    async fn run_init(&self, session: &mut Session, invocation: Invocation) -> anyhow::Result<()> {
        ensure!(
            session.run(&invocation).await? == 0,
            "`init` failed; the client's error is above. The lock file is read-only here: if it lacks a provider, or has one \
             too many, run `statekeep run {} -- {} init` and commit .terraform.lock.hcl",
            self.target.path,
            self.terraform.program
        );
        Ok(())
    }

    /// The client's own JSON of a saved plan, for one that OpenTofu has encrypted.
    pub async fn show(
        &self,
        session: &mut Session,
        plan: &[u8],
    ) -> anyhow::Result<serde_json::Value> {
        let scratch = scratch_folder()?;
        let file = scratch.path().join("tfplan");
        std::fs::write(&file, plan)?;
        let words =
            [self.terraform.command(), vec!["show".into(), "-json".into(), file.into()]].concat();
        let printed = session.capture(&self.in_root(words)?).await?;
        serde_json::from_slice(&printed)
            .ok()
            .context("`show -json` printed something other than the plan")
    }

    /// Returns the saved plan, of which no file is left, and whether the client counts it as a change.
    pub async fn plan(&self, session: &mut Session) -> anyhow::Result<(Vec<u8>, bool)> {
        self.plan_with(session, &self.arguments.rest).await
    }

    pub async fn plan_with(
        &self,
        session: &mut Session,
        arguments: &[OsString],
    ) -> anyhow::Result<(Vec<u8>, bool)> {
        let scratch = scratch_folder()?;
        let file = scratch.path().join("tfplan");
        let last = ["-detailed-exitcode".into(), "-out".into(), file.clone().into()];
        let code = session.run(&self.invocation("plan", arguments, &last)?).await;
        session.watch.last_status().await;
        match code? {
            code @ (0 | 2) => {
                Ok((std::fs::read(file).context("the client saved no plan")?, code == 2))
            }
            _ => bail!("`plan` failed; the client's error is above"),
        }
    }
}
