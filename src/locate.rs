//! Which state a command is about: the one named, or the one that the project file gives.

use std::path::Path;

use anyhow::bail;
use clap::Args;
use statekeep_api::StatePath;
use statekeep_check::project::{FILE_NAME, Project, Target};

use crate::output::note;

#[derive(Args, Clone)]
pub struct Which {
    /// The state, such as prod/network [default: this folder's, from .statekeep.hcl]
    path: Option<StatePath>,
    /// Which environment in .statekeep.hcl
    #[arg(long, value_name = "NAME")]
    env: Option<String>,
}

impl Which {
    pub fn new(path: Option<StatePath>, env: Option<String>) -> Self {
        Self { path, env }
    }

    pub fn environment(&self) -> Option<&str> {
        self.env.as_deref()
    }

    pub fn is_given(&self) -> bool {
        self.path.is_some() || self.env.is_some()
    }

    /// For commands that do not run this folder's code, and so may name any state.
    pub fn path(self) -> anyhow::Result<StatePath> {
        match self {
            Self { path: Some(path), env: None } => Ok(path),
            _ => Ok(self.for_root(Path::new("."))?.path),
        }
    }

    /// The state that `folder` may be run against.
    pub fn for_root(self, folder: &Path) -> anyhow::Result<Target> {
        if let Some(project) = Project::find(folder)? {
            if let Some(target) = project.target(folder, self.path.as_ref(), self.env.as_deref())? {
                return Ok(target.clone());
            }
            note(format!("{FILE_NAME} does not list this folder, so nothing ties it to a state."));
        }
        match self {
            Self { path: Some(path), env: None } => Ok(Target::alone(folder, path)),
            Self { env: Some(_), .. } => bail!("--env needs a {FILE_NAME} that lists this folder"),
            _ => bail!(
                "name the state's PATH, such as prod/network, or list this folder in a {FILE_NAME}"
            ),
        }
    }
}
