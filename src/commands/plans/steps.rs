//! The client's commands that `plan`, `apply` and `drift` run.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use clap::Args;
use statekeep_api::StatePath;

use crate::commands::run::{Invocation, Session};
use crate::connect::Connection;
use crate::locate::Which;
use crate::terraform::{Terraform, scratch_folder};

/// They would take the plan or the state out of statekeep's hands.
const OWN_FLAGS: [&str; 5] = ["out", "state", "state-out", "backup", "lockfile"];

#[derive(Args)]
pub struct Arguments {
    /// An argument for `init`; repeat it for more
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    init_arg: Vec<OsString>,
    /// Arguments for the client, such as -var-file=prod.tfvars
    #[arg(last = true, value_name = "ARGS")]
    pub rest: Vec<OsString>,
}

pub struct Steps {
    pub terraform: Terraform,
    pub arguments: Arguments,
}

impl Steps {
    pub fn new(terraform: Terraform, arguments: Arguments) -> anyhow::Result<Self> {
        let words =
            arguments.init_arg.iter().chain(&arguments.rest).filter_map(|word| word.to_str());
        let mut flags = words
            .filter_map(|word| word.strip_prefix('-')?.trim_start_matches('-').split('=').next());
        if let Some(flag) = flags.find(|flag| OWN_FLAGS.contains(flag)) {
            bail!("-{flag} is statekeep's to set; leave it out");
        }
        Ok(Self { terraform, arguments })
    }

    /// `last` comes after the user's arguments, and so wins.
    pub fn invocation(
        &self,
        subcommand: &str,
        given: &[OsString],
        last: &[OsString],
    ) -> anyhow::Result<Invocation> {
        let first = [&*self.terraform.program, subcommand, "-input=false"].map(OsString::from);
        let mut invocation = Invocation::new([&first[..], given, last].concat())?;
        invocation.is_a_step = true;
        Ok(invocation)
    }

    fn init_invocation(&self) -> anyhow::Result<Invocation> {
        self.invocation("init", &self.arguments.init_arg, &["-lockfile=readonly".into()])
    }

    pub fn session(
        &self,
        connection: Connection,
        (path, var_files): (StatePath, Vec<String>),
    ) -> anyhow::Result<Session> {
        let session = Session::new(connection, path, var_files)?;
        session.require_our_backend(&self.init_invocation()?)?;
        Ok(session)
    }

    /// For `plan` and `drift`, which name their state.
    pub async fn begin(which: Which, arguments: Arguments) -> anyhow::Result<(Self, Session)> {
        let (target, steps) =
            (which.for_root(Path::new("."))?, Self::new(Terraform::find(None)?, arguments)?);
        let session = steps.session(Connection::from_environment().await?, target)?;
        Ok((steps, session))
    }

    /// The lock file is read-only, so that what runs is what was committed.
    pub async fn init(&self, session: &mut Session) -> anyhow::Result<()> {
        let program = &self.terraform.program;
        ensure!(
            session.run(&self.init_invocation()?).await? == 0,
            "`init` failed. It may not change the lock file: if a provider has no entry there, run \
             `{program} init -backend=false` or `{program} providers lock`, and commit .terraform.lock.hcl"
        );
        Ok(())
    }

    /// Returns the saved plan, of which no file is left, and whether the client counts it as a change.
    pub async fn plan(&self, session: &mut Session) -> anyhow::Result<(Vec<u8>, bool)> {
        self.init(session).await?;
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
