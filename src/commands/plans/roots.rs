//! Choosing several roots of the project file, and going through them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Args;
use statekeep_check::project::{FILE_NAME, Project, Target};

use crate::checkout::{changed_since, tree};
use crate::commands::run::{Stops, say};
use crate::terraform::names_terragrunt;

#[derive(Args)]
pub struct Many {
    /// Take every root of .statekeep.hcl, or those with the environment --env
    #[arg(long, conflicts_with = "path")]
    all: bool,
    /// Take those of them whose code differs from this Git branch or commit
    #[arg(long, value_name = "BASE", conflicts_with = "path")]
    changed_since: Option<String>,
}

pub struct Roots {
    /// Upstreams first.
    pub targets: Vec<Target>,
    pub changes: Changes,
    stops: Stops,
}

/// The files that `--changed-since` has found; `None` if every root counts.
#[derive(Default)]
pub struct Changes(Option<Vec<PathBuf>>);

impl Changes {
    pub fn touch(&self, places: &BTreeSet<PathBuf>) -> bool {
        self.0.as_ref().is_none_or(|files| {
            files.iter().flat_map(|file| file.ancestors()).any(|it| places.contains(it))
        })
    }
}

impl Many {
    /// `None` when the command is about one root.
    pub fn roots(&self, environment: Option<&str>) -> anyhow::Result<Option<Roots>> {
        if !self.all && self.changed_since.is_none() {
            return Ok(None);
        }
        let project = Project::find(Path::new("."))?;
        let project = project.with_context(|| {
            format!("several roots take a {FILE_NAME} that lists them; there is none here or above")
        })?;
        let files = self
            .changed_since
            .as_ref()
            .map(|base| changed_since(&project.file, base))
            .transpose()?;
        let changes = Changes(files.filter(|files| !files.contains(&project.file)));
        let mut targets = project.targets(environment)?;
        if environment.is_some() {
            let all = project.targets(None)?;
            for Target { path, .. } in all.iter().filter(|it| it.environment.is_none()) {
                say(format!("{path} has no environment, so --env leaves it out."));
            }
        }
        // Only Terragrunt knows a unit's module, so there it is asked later.
        targets.retain(|target| names_terragrunt() || changes.touch(&tree::places(target)));
        Ok(Some(Roots { targets, changes, stops: Stops::listen()? }))
    }
}

impl Roots {
    /// Fails if this process was told to stop during an earlier root.
    pub async fn enter(&mut self, target: &Target) -> anyhow::Result<()> {
        self.stops.require_none().await?;
        say(format!("Root {}:", target.path));
        std::env::set_current_dir(&target.folder).with_context(|| {
            format!("cannot enter {}; correct {FILE_NAME}", target.folder.display())
        })
    }
}
