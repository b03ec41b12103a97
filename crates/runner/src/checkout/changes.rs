//! `--changed-since`: what a branch has changed, and which roots that can affect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Context;
use statekeep_check::modules::LocalCode;
use statekeep_check::project::{Project, Target};
use statekeep_check::{git, links};

use super::tree::{self, LINK};

/// With no base, every root counts.
#[derive(Default)]
pub struct Changes(Option<Diff>);

struct Diff {
    /// A changed submodule is one of these.
    files: Vec<PathBuf>,
    /// Every link that Git tracks.
    links: Vec<PathBuf>,
    /// The project file's folder.
    project: PathBuf,
}

pub struct Comparison {
    pub changes: Changes,
    /// The roots whose states the project file has stopped listing.
    pub dropped: Vec<Target>,
}

impl Changes {
    /// Compares with where this checkout left `base`. New files of code count too.
    pub fn since(project: &Project, base: &str) -> anyhow::Result<Comparison> {
        let top = git::top(&project.file).context("--changed-since needs a Git checkout")?;
        let start = git::merge_base(top, base)?;
        let changed = git::run(
            top,
            "diff --name-only --no-renames --ignore-submodules=none -z",
            [&start, "--"],
        )?;
        let new = git::run(top, "ls-files -z --others --exclude-standard", ["."])?;
        let names = changed.into_iter().chain(new.into_iter().filter(|name| tree::is_code(name)));
        let files: Vec<PathBuf> = names.map(|name| top.join(name)).collect();
        let (way, file) = links::follow(&project.file);
        if way.iter().chain([&file]).any(|it| files.contains(it)) {
            return Ok(Comparison {
                changes: Self(None),
                dropped: dropped(project, top, &start, &file)?,
            });
        }
        let staged = git::run(top, "ls-files -z --stage --recurse-submodules", ["."])?;
        let links = staged
            .iter()
            .filter(|line| line.starts_with(LINK))
            .filter_map(|line| line.split_once('\t'));
        let links = links.map(|(_, name)| top.join(name)).collect();
        Ok(Comparison {
            changes: Self(Some(Diff {
                files,
                links,
                project: project.file.parent().unwrap_or(top).into(),
            })),
            dropped: Vec::new(),
        })
    }

    /// Whether a change is in one of `places` or in what the root uses, through any links.
    pub fn touch(&self, target: &Target, places: &BTreeSet<PathBuf>) -> bool {
        let Some(Diff { files, links, project }) = &self.0 else { return true };
        let code = LocalCode::of(&project.join(&target.root));
        let mut waiting = Vec::from_iter(places | &tree::places(target));
        let mut ways = code.ways;
        let mut reached = BTreeSet::new();

        while let Some(place) = waiting.pop() {
            let (passed, end) = links::follow(&place);
            ways.extend(passed);
            if reached.insert(end.clone()) {
                waiting.extend(links.iter().filter(|link| link.starts_with(&end)).cloned());
            }
        }
        // A deleted file is on disk no more, so the globs are compared with the names.
        let watched: Vec<_> = target
            .watch
            .iter()
            .flat_map(|it| glob::Pattern::new(&tree::watch_glob(target, it)))
            .collect();
        files.iter().any(|file| {
            reached
                .iter()
                .chain(&ways)
                .any(|place| file.starts_with(place) || place.starts_with(file))
                || file.ancestors().any(|it| watched.iter().any(|pattern| pattern.matches_path(it)))
        })
    }

    /// A file of the root that uses what cannot be told, so that any change may be to that. With
    /// `watch`, the project file has said which files the root's computed paths lead to.
    pub fn unfollowed(&self, target: &Target, mut code: LocalCode) -> Option<PathBuf> {
        self.0.as_ref().filter(|diff| !diff.files.is_empty())?;
        let computed = code.computed.pop_first().filter(|_| target.watch.is_empty());
        code.unfollowed.pop_first().or(computed)
    }
}

fn dropped(project: &Project, top: &Path, start: &str, file: &Path) -> anyhow::Result<Vec<Target>> {
    let name = format!("{start}:{}", file.strip_prefix(top).unwrap_or(file).display());
    // A file that was missing or unreadable there listed nothing.
    let earlier = git::run(top, "cat-file blob", [name]).ok();
    let earlier = earlier.and_then(|text| {
        Project::parse(&project.file, text.concat().trim_start_matches('\u{feff}')).ok()
    });
    let mut dropped = earlier.map(|it| it.targets(None)).transpose()?.unwrap_or_default();
    let listed = project.targets(None)?;
    dropped.retain(|old| !listed.iter().any(|it| it.path == old.path));
    Ok(dropped)
}
