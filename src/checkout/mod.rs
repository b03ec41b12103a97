//! The files around a root: which of them a plan was made from, and those that travel with it.

pub mod attachments;
pub mod tree;

use std::path::{Component, Path, PathBuf};

use anyhow::Context;
use statekeep_check::git;
use statekeep_check::project::Project;

/// Where clients keep what they download.
const CACHES: [&str; 2] = [".terraform", ".terragrunt-cache"];

pub struct Checkout {
    /// Outside Git, the project file's folder, or else the root.
    pub top: PathBuf,
    pub root: PathBuf,
    pub is_git: bool,
}

impl Checkout {
    pub fn here() -> anyhow::Result<Self> {
        let root = Path::new(".").canonicalize()?;
        let git = git::top(&root).map(Path::to_owned);
        let project =
            Project::find(&root)?.and_then(|project| Some(project.file.parent()?.to_owned()));
        Ok(Self { is_git: git.is_some(), top: git.or(project).unwrap_or(root.clone()), root })
    }

    /// Relative to the top, if it is inside.
    fn name_of(&self, file: &Path) -> Option<String> {
        let name = file.strip_prefix(&self.top).ok()?.to_string_lossy();
        Some(if name.is_empty() { ".".into() } else { name.into() })
    }
}

/// The files that differ from where this checkout left `base`, new ones included.
pub fn changed_since(folder: &Path, base: &str) -> anyhow::Result<Vec<PathBuf>> {
    let top = git::top(folder).context("--changed-since needs a Git checkout")?;
    let changed =
        git::run(top, "diff --name-only --no-renames -z", [&git::merge_base(top, base)?, "--"])?;
    let new = git::run(top, "ls-files -z --others --exclude-standard", ["."])?
        .into_iter()
        .filter(|name| tree::is_code(name));
    Ok(changed.into_iter().chain(new).map(|name| top.join(name)).collect())
}

/// Without `.` and `..`, and with no look at the disk.
pub fn normal(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}
