//! Scripts and templates that no Git tree covers: those of downloaded modules, whose source may
//! move between a plan and its apply, and all of them outside Git.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use statekeep_check::project::Target;
use statekeep_seal::sha256_hex;
use walkdir::WalkDir;

use super::code::Code;
use super::{CACHES, Checkout};

const SCRIPTS: [&str; 14] = [
    ".sh", ".bash", ".zsh", ".py", ".pyc", ".pth", ".ps1", ".bat", ".cmd", ".rb", ".pl", ".js",
    ".mjs", ".cjs",
];
const TEMPLATES: [&str; 2] = [".tpl", ".tftpl"];
/// What a package manager or a tool fills in differs from runner to runner.
const NOT_SEARCHED: [&str; 5] = [".git", "node_modules", "__pycache__", ".venv", "venv"];

pub fn is_script(name: &str) -> bool {
    SCRIPTS.iter().any(|ending| name.to_lowercase().ends_with(ending))
}

/// The hash of each, by `label` and its way from `folder`.
fn hashes(
    label: &str,
    folder: &Path,
    with_programs: bool,
) -> anyhow::Result<Vec<(String, String)>> {
    let is_searched = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || !NOT_SEARCHED.iter().chain(&CACHES).any(|name| entry.file_name() == *name)
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_searched).flatten() {
        let (file, name) = (entry.path(), entry.file_name().to_string_lossy());
        let Some(facts) = file.metadata().ok().filter(|it| it.is_file()) else { continue };
        let is_template = TEMPLATES.iter().any(|ending| name.ends_with(ending));
        if is_script(&name) || is_template || with_programs && facts.mode() & 0o100 != 0 {
            let content =
                std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            let way = Path::new(label).join(file.strip_prefix(folder)?);
            found.push((way.to_string_lossy().trim_end_matches('/').into(), sha256_hex(&content)));
        }
    }
    Ok(found)
}

impl Checkout {
    /// What the root uses here by its own code, whatever a planner has added.
    pub fn own_places(&self, target: &Target, code: &Code) -> BTreeSet<PathBuf> {
        let local = code.local_folders().into_iter().filter(|_| code.folder == self.root);
        super::tree::places(target).into_iter().chain(local).collect()
    }

    /// `places` are those that a tree would cover.
    pub fn scripts(
        &self,
        code: &Code,
        places: &BTreeSet<PathBuf>,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        for key in code.modules.keys() {
            found.extend(hashes(
                &format!("{MODULE}{key}"),
                &code.data.join("modules").join(key),
                true,
            )?);
        }
        if code.folder != self.root {
            found.extend(hashes("(the unit's source)", &code.folder, true)?);
        }
        for place in places.iter().filter(|_| !self.is_git) {
            found.extend(hashes(&self.relative(place), place, false)?);
        }
        Ok(found)
    }
}

const MODULE: &str = "module.";

/// The first that differs. A cache may hold modules that the code no longer calls.
pub fn first_difference(
    [planned, here]: [&BTreeMap<String, String>; 2],
    is_called: impl Fn(&str) -> bool,
    is_attached: impl Fn(&str) -> bool,
) -> Option<&String> {
    let counts = |name: &&String| {
        let module = name.strip_prefix(MODULE).and_then(|rest| rest.split_once('/'));
        module.is_none_or(|(key, _)| is_called(key)) && !is_attached(name)
    };
    planned
        .keys()
        .chain(here.keys())
        .filter(counts)
        .find(|name| planned.get(*name) != here.get(*name))
}
