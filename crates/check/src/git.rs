//! Asking Git.

use std::ffi::OsStr;
use std::io::{Error, Result, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use statekeep_api::child;

pub fn top(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

fn command(folder: &Path, words: &str, more: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = child::command("git");
    command.arg("--no-optional-locks").args(words.split(' ')).args(more).current_dir(folder);
    command
}

fn output(
    folder: &Path,
    words: &str,
    more: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<Output> {
    command(folder, words, more)
        .stdin(Stdio::null())
        .output()
        .map_err(|_| Error::other("this is a Git checkout, and git cannot be run; install it"))
}

fn failure(words: &str, output: &Output) -> Error {
    Error::other(format!(
        "`git {words}` failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    ))
}

/// What it prints, cut at each NUL.
pub fn run(
    folder: &Path,
    words: &str,
    paths: impl IntoIterator<Item: AsRef<OsStr>>,
) -> Result<Vec<String>> {
    let output = output(folder, &format!("--literal-pathspecs {words}"), paths)?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout)
            .split_terminator('\0')
            .map(String::from)
            .collect()),
        false => Err(failure(words, &output)),
    }
}

/// Gives `input` to a command, and returns what that prints.
pub fn pipe(
    folder: &Path,
    words: &str,
    paths: impl IntoIterator<Item: AsRef<OsStr>>,
    variable: Option<(&str, &Path)>,
    input: &[u8],
) -> Result<Vec<u8>> {
    let mut file = tempfile::tempfile()?;
    file.write_all(input)?;
    file.rewind()?;
    let mut command = command(folder, &format!("--literal-pathspecs {words}"), paths);
    let output = command.envs(variable).stdin(file).output()?;
    if output.status.success() { Ok(output.stdout) } else { Err(failure(words, &output)) }
}

/// Those of the files that Git would not add, whether or not they exist.
pub fn ignored(folder: &Path, files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    const WORDS: &str = "-c core.quotePath=false check-ignore --";
    let mut found = Vec::new();
    for some in files.chunks(500) {
        let output = output(folder, WORDS, some)?;
        if !matches!(output.status.code(), Some(0 | 1)) {
            return Err(failure(WORDS, &output));
        }
        found.extend(String::from_utf8_lossy(&output.stdout).lines().map(PathBuf::from));
    }
    Ok(found)
}

/// The commit at which this checkout left `base`.
pub fn merge_base(folder: &Path, base: &str) -> Result<String> {
    let found = run(folder, "merge-base --end-of-options HEAD", [base]);
    let found = found.map_err(|cause| {
        Error::other(format!("cannot compare with {base}; fetch it, with its history. {cause}"))
    })?;
    Ok(found.concat().trim().into())
}
