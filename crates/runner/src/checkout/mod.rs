//! The files around a root: which of them a plan was made from, and those that travel with it.

pub mod attachments;
pub mod changes;
pub mod code;
mod commit;
pub mod scripts;
pub mod tree;

use std::path::{Path, PathBuf};

use statekeep_api::child::Variables;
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
    /// `TF_DATA_DIR`, which may be relative to the folder that the client works in.
    data_dir: PathBuf,
}

impl Checkout {
    pub fn open(root: &Path, variables: &Variables) -> anyhow::Result<Self> {
        let root = root.canonicalize()?;
        let git = git::top(&root).map(Path::to_owned);
        let project =
            Project::find(&root)?.and_then(|project| Some(project.file.parent()?.to_owned()));
        Ok(Self {
            is_git: git.is_some(),
            top: git.or(project).unwrap_or(root.clone()),
            root,
            data_dir: variables.get("TF_DATA_DIR").unwrap_or(".terraform".into()).into(),
        })
    }

    /// Where `init` puts what it downloads for a client that works in `folder`.
    fn data_folder(&self, folder: &Path) -> PathBuf {
        normal(&folder.join(&self.data_dir))
    }

    /// Relative to the top, if it is inside.
    fn name_of(&self, file: &Path) -> Option<String> {
        let name = file.strip_prefix(&self.top).ok()?.to_string_lossy();
        Some(if name.is_empty() { ".".into() } else { name.into() })
    }
}
