//! Asking Git.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};

pub fn top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// What it prints, cut at each NUL.
pub fn run(
    top: &Path,
    words: &str,
    paths: impl IntoIterator<Item: AsRef<OsStr>>,
) -> anyhow::Result<Vec<String>> {
    let mut command = Command::new("git");
    command.args(["--literal-pathspecs", "--no-optional-locks"]).args(words.split(' ')).args(paths);
    let output = command.current_dir(top).stdin(Stdio::null()).output();
    let output = output.context("this is a Git checkout, and git cannot be run; install it")?;
    ensure!(
        output.status.success(),
        "`git {words}` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).split_terminator('\0').map(String::from).collect())
}

/// The files that differ from where this checkout left `base`, new ones included.
pub fn changed_since(folder: &Path, base: &str) -> anyhow::Result<Vec<PathBuf>> {
    let top = top(folder).context("--changed-since needs a Git checkout")?;
    let changed =
        run(top, "diff --name-only --no-renames -z --merge-base --end-of-options", [base, "--"]);
    let changed = changed
        .with_context(|| format!("cannot compare with {base}; fetch it, with its history"))?;
    let new = run(top, "ls-files -z --others --exclude-standard", ["."])?;
    Ok(changed
        .into_iter()
        .chain(new.into_iter().filter(|name| super::tree::is_code(name)))
        .map(|name| top.join(name))
        .collect())
}
