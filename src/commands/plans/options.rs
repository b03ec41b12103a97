//! The options that `plan`, `apply` and `drift` share.

use std::ffi::OsString;
use std::path::Path;

use clap::Args;
use statekeep_runner::roots::{Roots, Selection};
use statekeep_runner::{Arguments, Runner};

#[derive(Args)]
pub struct Many {
    /// Take every root of .statekeep.hcl, or those with the environment --env
    #[arg(long, conflicts_with = "path")]
    all: bool,
    /// Take those of them whose code differs from this Git branch or commit
    #[arg(long, value_name = "BASE", conflicts_with = "path")]
    changed_since: Option<String>,
}

impl Many {
    /// `None` when the command is about one root.
    pub fn roots(
        &self,
        runner: &Runner,
        environment: Option<&str>,
        arguments: &Arguments,
    ) -> anyhow::Result<Option<Roots>> {
        let changed_since = self.changed_since.as_deref();
        let selection = Selection { folder: Path::new("."), environment, changed_since };
        (self.all || changed_since.is_some())
            .then(|| Roots::select(runner, selection, arguments))
            .transpose()
    }
}

#[derive(Args)]
pub struct ClientOptions {
    /// An argument for `init`; repeat it for more
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    init_arg: Vec<OsString>,
    /// Arguments for the client, such as -var-file=prod.tfvars
    #[arg(last = true, value_name = "ARGS")]
    rest: Vec<OsString>,
}

impl ClientOptions {
    pub fn arguments(&self) -> Arguments {
        Arguments { init: self.init_arg.clone(), rest: self.rest.clone() }
    }
}
