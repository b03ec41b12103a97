//! Choosing several roots of the project file, and going through them.

use std::path::Path;

use anyhow::Context;
use statekeep_check::modules::LocalCode;
use statekeep_check::project::{FILE_NAME, Project, Target};

use crate::checkout::changes::{Changes, Comparison};
use crate::host::{Runner, StopRequests};
use crate::steps::{Arguments, Steps};
use crate::terraform;
use crate::terragrunt::Unit;

/// Which roots of a project file to take.
pub struct Selection<'a> {
    /// The project file is in this folder, or above it.
    pub folder: &'a Path,
    pub environment: Option<&'a str>,
    /// A Git branch or commit.
    pub changed_since: Option<&'a str>,
}

pub struct Roots {
    /// Upstreams first.
    pub targets: Vec<Target>,
    pub changes: Changes,
    /// What a person should know of the choice.
    pub warnings: Vec<String>,
    runner: Runner,
    stops: StopRequests,
}

/// Whether the changes may affect a Terragrunt unit.
pub(crate) fn affect_unit(changes: &Changes, steps: &Steps, unit: &Unit) -> bool {
    let Steps { runner, checkout, target, arguments, .. } = steps;
    let source = unit.source(checkout);
    let mentions = unit.mentions(checkout);
    let places = unit
        .places(checkout)
        .into_iter()
        .chain(arguments.places(&target.folder))
        .chain(source.clone())
        .chain(mentions.ways.clone());
    if changes.touch(target, &places.collect()) {
        return true;
    }
    let code = source.iter().chain([&target.folder]).map(|folder| LocalCode::of(folder));
    let unfollowed = code.chain([mentions]).find_map(|code| changes.unfollowed(target, code));
    unfollowed
        .inspect(|file| runner.say(format!("warning: {}", cannot_follow(target, file))))
        .is_some()
}

fn cannot_follow(target: &Target, file: &Path) -> String {
    let file = file.strip_prefix(&target.folder).unwrap_or(file).display();
    format!(
        "{} is taken, since {file} has a module source or a path that cannot be followed. For a path, list what it may be in the root's `watch`.",
        target.path
    )
}

impl Roots {
    pub fn select(
        runner: &Runner,
        Selection { folder, environment, changed_since }: Selection,
        arguments: &Arguments,
    ) -> anyhow::Result<Self> {
        let project = Project::find(folder)?;
        let project = project.with_context(|| {
            format!("several roots take a {FILE_NAME} that lists them; there is none here or above")
        })?;
        let comparison = changed_since.map(|base| Changes::since(&project, base)).transpose()?;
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
                runner.say(format!("{path} has no environment, so --env leaves it out."));
            }
        }
        let is_terragrunt = terraform::named(&runner.variables)
            .is_some_and(|it| terraform::is_terragrunt(it.as_ref()));
        // Only Terragrunt knows a unit's module, so there it is asked later.
        targets.retain(|target| {
            if is_terragrunt && target.folder.exists()
                || changes.touch(target, &arguments.places(&target.folder))
            {
                return true;
            }
            let unfollowed = changes.unfollowed(target, LocalCode::of(&target.folder));
            unfollowed.inspect(|file| warnings.push(cannot_follow(target, file))).is_some()
        });
        warnings.iter().for_each(|warning| runner.say(format!("warning: {warning}")));
        Ok(Self {
            targets,
            changes,
            warnings,
            runner: runner.clone(),
            stops: runner.stop_requests()?,
        })
    }

    /// Fails if the user has asked to stop during an earlier root.
    pub fn require_not_stopped(&mut self) -> anyhow::Result<()> {
        self.stops.require_none()
    }

    /// Says that this root is next, and fails if it cannot be run.
    pub fn begin(&self, Target { root, path, folder, .. }: &Target) -> anyhow::Result<()> {
        self.runner.say(format!("Root {path}:"));
        // Git leaves a deleted root's folder where that has an ignored `.terraform`.
        let is_code =
            |entry: std::fs::DirEntry| !entry.file_name().to_string_lossy().starts_with('.');
        anyhow::ensure!(
            folder.read_dir().into_iter().flatten().flatten().any(is_code),
            "the root {root} is gone, and {path} may still track its resources. Put it back and destroy them, or correct {FILE_NAME}"
        );
        Ok(())
    }
}
