//! What no Git tree covers: each download, whose source may move between a plan and its apply, and
//! the scripts and templates of a root outside Git.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Context;
use statekeep_check::project::Target;
use statekeep_formats::lockfile;
use statekeep_formats::plan::notes::Notes;
use statekeep_seal::sha256_hex;
use walkdir::{DirEntry, WalkDir};

use super::code::Code;
use super::{CACHES, Checkout};

const SCRIPTS: [&str; 16] = [
    ".sh", ".bash", ".zsh", ".py", ".pyc", ".pth", ".ps1", ".bat", ".cmd", ".rb", ".pl", ".js",
    ".mjs", ".cjs", ".tpl", ".tftpl",
];
/// What a package manager or a tool fills in differs from runner to runner.
const NOT_SEARCHED: [&str; 5] = [".git", "node_modules", "__pycache__", ".venv", "venv"];
const DOWNLOAD: &str = "download of ";

fn is_script(file: &Path) -> bool {
    let name = file.to_string_lossy().to_lowercase();
    SCRIPTS.iter().any(|ending| name.ends_with(ending))
}

/// The hash of each wanted file, by its way from `folder`.
fn hashes(
    folder: &Path,
    skipped: &[&str],
    is_wanted: impl Fn(&Path) -> bool,
) -> anyhow::Result<BTreeMap<PathBuf, String>> {
    let is_searched = |entry: &DirEntry| {
        entry.depth() == 0 || !skipped.iter().chain(&CACHES).any(|name| entry.file_name() == *name)
    };
    let mut found = BTreeMap::new();
    for entry in WalkDir::new(folder).into_iter().filter_entry(is_searched).flatten() {
        let file = entry.path();
        if entry.depth() > 0 && entry.path_is_symlink() && file.is_dir() && is_wanted(file) {
            let target = file.read_link()?.to_string_lossy().into();
            found.insert(file.strip_prefix(folder)?.to_owned(), target);
        } else if file.is_file() && is_wanted(file) {
            let mut content =
                std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
            // Git gives text the line endings that each machine asks for.
            content.dedup_by(|next, last| {
                let is_line_end = (*last, *next) == (b'\r', b'\n');
                *last = if is_line_end { b'\n' } else { *last };
                is_line_end
            });
            found.insert(file.strip_prefix(folder)?.to_owned(), sha256_hex(&content));
        }
    }
    Ok(found)
}

fn of_download(folder: &Path, is_wanted: impl Fn(&Path) -> bool) -> anyhow::Result<String> {
    let files = hashes(folder, &[".git"], is_wanted)?;
    let lines = files.iter().map(|(name, hash)| format!("{hash} {}\0", name.display()));
    Ok(sha256_hex(lines.collect::<String>().as_bytes()))
}

impl Checkout {
    /// What the root uses here by its own code, whatever a planner has added.
    pub fn own_places(&self, target: &Target, code: &Code) -> BTreeSet<PathBuf> {
        let local = code.local_folders().into_iter().filter(|_| code.folder == self.root);
        super::tree::places(target).into_iter().chain(local).collect()
    }

    /// Straight after a fresh `init`. `places` are those that a tree would cover.
    pub fn scripts(
        &self,
        code: &Code,
        places: &BTreeSet<PathBuf>,
    ) -> anyhow::Result<BTreeMap<String, String>> {
        let mut found = BTreeMap::new();
        for key in code.modules.keys() {
            let folder = code.data.join("modules").join(key);
            if folder.exists() {
                found.insert(format!("{DOWNLOAD}module.{key}"), of_download(&folder, |_| true)?);
            }
        }
        let is_added = |name: &Path| {
            name == lockfile::FILE_NAME
                || code.generated.iter().any(|it| it == name)
                || self.root.join(name).exists()
        };
        let is_of_source = |file: &Path| {
            !file.file_name().unwrap_or_default().to_string_lossy().starts_with(".terragrunt")
                && !file.strip_prefix(&code.folder).is_ok_and(is_added)
        };
        if let Some(folder) = &code.download {
            found
                .insert(format!("{DOWNLOAD}the unit's source"), of_download(folder, is_of_source)?);
        }
        if self.is_git {
            return Ok(found);
        }
        let mut sets = Vec::new();
        for place in places {
            sets.push((self.relative(place), hashes(place, &NOT_SEARCHED, is_script)?));
        }
        if code.download.is_none() && code.folder != self.root {
            let files =
                hashes(&code.folder, &NOT_SEARCHED, |it| is_script(it) && is_of_source(it))?;
            sets.push(("(the unit's source)".into(), files));
        }
        for (label, files) in sets {
            let name =
                |way| Path::new(&label).join(way).to_string_lossy().trim_end_matches('/').into();
            found.extend(files.into_iter().map(|(way, hash)| (name(way), hash)));
        }
        Ok(found)
    }
}

/// What is not `here` as the notes have it. An attachment takes the place of a script.
pub fn first_difference<'n>(
    here: &'n BTreeMap<String, String>,
    notes: &'n Notes,
) -> Option<&'n String> {
    let counts = |name: &&String| {
        name.starts_with(DOWNLOAD) || !notes.attachments.iter().any(|it| it.name == **name)
    };
    let mut names = here.keys().chain(notes.scripts.keys()).filter(counts);
    names.find(|name| here.get(*name) != notes.scripts.get(*name))
}
