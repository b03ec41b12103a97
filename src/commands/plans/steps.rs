//! The client's commands that `plan`, `apply` and `drift` run in one root.

use std::ffi::OsString;

use anyhow::{Context, bail, ensure};
use clap::Args;
use statekeep_api::Product;
use statekeep_check::project::Target;

use super::terragrunt::Unit;
use crate::commands::run::{Invocation, Session};
use crate::connect::Connection;
use crate::terraform::{Terraform, scratch_folder};

/// They would take the plan or the state out of statekeep's hands.
const OWN_FLAGS: [&str; 5] = ["out", "state", "state-out", "backup", "lockfile"];

#[derive(Args, Clone)]
pub struct Arguments {
    /// An argument for `init`; repeat it for more
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    init_arg: Vec<OsString>,
    /// Arguments for the client, such as -var-file=prod.tfvars
    #[arg(last = true, value_name = "ARGS")]
    pub rest: Vec<OsString>,
}

impl Arguments {
    pub fn var_files(&self) -> impl Iterator<Item = &str> {
        self.rest.iter().enumerate().filter_map(|(index, word)| {
            match word.to_str()?.trim_start_matches('-').strip_prefix("var-file")? {
                "" => self.rest.get(index + 1)?.to_str(),
                rest => rest.strip_prefix('='),
            }
        })
    }
}

pub struct Steps {
    pub target: Target,
    pub terraform: Terraform,
    pub arguments: Arguments,
}

impl Steps {
    /// `target` must be the current folder's.
    pub async fn begin(
        target: &Target,
        arguments: &Arguments,
        wanted: Option<Product>,
    ) -> anyhow::Result<(Self, Session)> {
        let words =
            arguments.init_arg.iter().chain(&arguments.rest).filter_map(|word| word.to_str());
        let mut flags = words
            .filter_map(|word| word.strip_prefix('-')?.trim_start_matches('-').split('=').next());
        if let Some(flag) = flags.find(|flag| OWN_FLAGS.contains(flag)) {
            bail!("-{flag} is statekeep's to set; leave it out");
        }
        let steps = Self {
            target: target.clone(),
            terraform: Terraform::find(wanted)?,
            arguments: arguments.clone(),
        };
        let session = Session::new(Connection::from_environment().await?, Some(target))?;
        session.require_our_backend(&steps.init_invocation()?)?;
        Ok((steps, session))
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
            Invocation::new([&self.terraform.command()[..], &first, given, last].concat())?;
        invocation.is_a_step = true;
        Ok(invocation)
    }

    fn init_invocation(&self) -> anyhow::Result<Invocation> {
        self.invocation("init", &self.arguments.init_arg, &["-lockfile=readonly".into()])
    }

    /// Under Terragrunt, this must come before any command that reaches a state.
    pub async fn unit(&self, session: &mut Session) -> anyhow::Result<Option<Unit>> {
        match self.terraform.is_terragrunt {
            true => Unit::here(session, &self.terraform, &self.target.path).await.map(Some),
            false => Ok(None),
        }
    }

    /// The lock file is read-only, so that what runs is what was committed.
    pub async fn init(&self, session: &mut Session) -> anyhow::Result<()> {
        ensure!(
            session.run(&self.init_invocation()?).await? == 0,
            "`init` failed; the client's error is above. The lock file is read-only here: if it lacks a provider, or has one \
             too many, run `statekeep run {} -- {} init` and commit .terraform.lock.hcl",
            self.target.path,
            self.terraform.program
        );
        Ok(())
    }

    /// Returns the saved plan, of which no file is left, and whether the client counts it as a change.
    pub async fn plan(&self, session: &mut Session) -> anyhow::Result<(Vec<u8>, bool)> {
        let scratch = scratch_folder()?;
        let file = scratch.path().join("tfplan");
        let last = ["-detailed-exitcode".into(), "-out".into(), file.clone().into()];
        let code = session.run(&self.invocation("plan", &self.arguments.rest, &last)?).await;
        session.watch.last_status().await;
        match code? {
            code @ (0 | 2) => {
                Ok((std::fs::read(file).context("the client saved no plan")?, code == 2))
            }
            _ => bail!("`plan` failed; the client's error is above"),
        }
    }
}
