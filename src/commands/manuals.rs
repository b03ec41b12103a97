//! Shell completions and man pages, made from the command line's own description.

use std::path::PathBuf;

use anyhow::Context;
use clap::{Args, Command};
use clap_complete::Shell;

use crate::output;

/// Print the completions for a shell
#[derive(Args)]
#[command(
    after_help = "Example:\n  statekeep completions fish > ~/.config/fish/completions/statekeep.fish"
)]
pub struct Completions {
    shell: Shell,
}

/// Write a man page for each command
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep man ~/.local/share/man/man1")]
pub struct Man {
    /// Where to put them
    folder: PathBuf,
}

impl Completions {
    pub fn execute(self, cli: Command) -> anyhow::Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut { cli }, "statekeep", &mut script);
        Ok(output::raw(&script)?)
    }
}

impl Man {
    pub fn execute(self, cli: Command) -> anyhow::Result<()> {
        let written = std::fs::create_dir_all(&self.folder)
            .and_then(|()| clap_mangen::generate_to(cli, &self.folder));
        written.with_context(|| {
            format!("cannot write to {}; name another folder", self.folder.display())
        })
    }
}
