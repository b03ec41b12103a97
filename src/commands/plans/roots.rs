//! Choosing several roots of the project file, and going through them.

use std::path::Path;

use anyhow::Context;
use clap::Args;
use statekeep_check::modules::LocalCode;
use statekeep_check::project::{FILE_NAME, Project, Target};

use super::steps::Arguments;
use super::terragrunt::Unit;
use crate::checkout::Checkout;
use crate::checkout::changes::{Changes, Comparison};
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
    /// What a person should know of the choice.
    pub warnings: Vec<String>,
    stops: Stops,
}

/// Whether the changes may affect a Terragrunt unit, which must be the current folder.
pub fn affect_unit(
    changes: &Changes,
    target: &Target,
    arguments: &Arguments,
    unit: &Unit,
) -> anyhow::Result<bool> {
    let checkout = Checkout::here()?;
    let source = unit.source(&checkout);
    let mentions = unit.mentions(&checkout);
    let places = unit
        .places(&checkout)
        .into_iter()
        .chain(arguments.places(&target.folder))
        .chain(source.clone())
        .chain(mentions.ways.clone());
    if changes.touch(target, &places.collect()) {
        return Ok(true);
    }
    let code = source.iter().chain([&target.folder]).map(|folder| LocalCode::of(folder));
    let unfollowed = code.chain([mentions]).find_map(|code| changes.unfollowed(target, code));
    Ok(unfollowed
        .inspect(|file| say(format!("warning: {}", cannot_follow(target, file))))
        .is_some())
}

fn cannot_follow(target: &Target, file: &Path) -> String {
    let file = file.strip_prefix(&target.folder).unwrap_or(file).display();
    format!(
        "{} is taken, since {file} has a module source or a path that cannot be followed. For a path, list what it may be in the root's `watch`.",
        target.path
    )
}

impl Many {
    /// `None` when the command is about one root.
    pub fn roots(
        &self,
        environment: Option<&str>,
        arguments: &Arguments,
    ) -> anyhow::Result<Option<Roots>> {
        if !self.all && self.changed_since.is_none() {
            return Ok(None);
        }
        let project = Project::find(Path::new("."))?;
        let project = project.with_context(|| {
            format!("several roots take a {FILE_NAME} that lists them; there is none here or above")
        })?;
        let comparison =
            self.changed_since.as_ref().map(|base| Changes::since(&project, base)).transpose()?;
        let (changes, dropped) = comparison
            .map(|Comparison { changes, dropped }| (changes, dropped))
            .unwrap_or_default();
        let orphaned = |Target { root, path, .. }: &Target| {
            format!(
                "{FILE_NAME} no longer lists the root {root} for {path}, so nothing will manage or destroy what that state tracks."
            )
        };
        let mut warnings: Vec<String> = dropped.iter().map(orphaned).collect();
        let mut targets = project.targets(environment)?;
        if environment.is_some() {
            let all = project.targets(None)?;
            for Target { path, .. } in all.iter().filter(|it| it.environment.is_none()) {
                say(format!("{path} has no environment, so --env leaves it out."));
            }
        }
        // Only Terragrunt knows a unit's module, so there it is asked later.
        targets.retain(|target| {
            if names_terragrunt() && target.folder.exists()
                || changes.touch(target, &arguments.places(&target.folder))
            {
                return true;
            }
            let unfollowed = changes.unfollowed(target, LocalCode::of(&target.folder));
            unfollowed.inspect(|file| warnings.push(cannot_follow(target, file))).is_some()
        });
        warnings.iter().for_each(|warning| say(format!("warning: {warning}")));
        Ok(Some(Roots { targets, changes, warnings, stops: Stops::listen()? }))
    }
}

impl Roots {
    /// The outer error says that this process was told to stop during an earlier root, and the
    /// inner one that this root cannot be run.
    pub async fn enter(&mut self, target: &Target) -> anyhow::Result<anyhow::Result<()>> {
        self.stops.require_none().await?;
        let Target { root, path, folder, .. } = target;
        say(format!("Root {path}:"));
        // Git leaves a deleted root's folder where that has an ignored `.terraform`.
        let is_code =
            |entry: std::fs::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
        if !folder.read_dir().into_iter().flatten().flatten().any(is_code) {
            return Ok(Err(anyhow::anyhow!(
                "the root {root} is gone, and {path} may still track its resources. Put it back and destroy them, or correct {FILE_NAME}"
            )));
        }
        Ok(std::env::set_current_dir(folder)
            .with_context(|| format!("cannot enter {}", folder.display())))
    }
}
