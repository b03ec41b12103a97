//! The files around a root: which of them a plan was made from, and those that travel with it.

pub mod attachments;
pub mod changes;
pub mod code;
mod commit;
pub mod scripts;
pub mod tree;

use std::path::{Path, PathBuf};

use statekeep_check::git;
pub use statekeep_check::links::normal;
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
