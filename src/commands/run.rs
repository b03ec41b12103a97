use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use statekeep_runner::session::Invocation;

use crate::host;
use crate::locate::Which;

/// Run Terraform or OpenTofu against a state, through an empty `backend "http" {}`
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep run prod/network -- terraform apply
  statekeep run --env staging -- tofu plan
  statekeep run -- terragrunt run --all plan

It returns the command's exit code.")]
pub struct Run {
    #[command(flatten)]
    which: Which,
    /// Set no address, for a command that names its own states [default: for terragrunt]
    #[arg(long, conflicts_with_all = ["path", "env"])]
    credentials_only: bool,
    /// The command and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Run {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        let runner = host::runner()?;
        let invocation = Invocation::new(&runner.variables, Path::new("."), self.command)?;
        let names_its_states = self.credentials_only || invocation.is_terragrunt();
        if names_its_states && self.which.is_given() {
            runner.host.say(
                "Each Terragrunt unit names its own state, so only credentials are passed on.",
            );
        }
        let target =
            (!names_its_states).then(|| self.which.for_root(&invocation.folder)).transpose()?;
        Ok(statekeep_runner::run::run(&runner, &invocation, target.as_ref()).await?.into())
    }
}
