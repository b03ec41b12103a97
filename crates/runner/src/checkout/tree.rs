//! The files of a root and its local modules, by their Git ids. A saved plan has the configuration,
//! but scripts and templates come from the checkout that applies it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use statekeep_check::modules::LocalCode;
use statekeep_check::project::Target;
use statekeep_formats::lockfile;
use statekeep_formats::plan::notes::Tree;
use statekeep_seal::sha256_hex;

use super::{CACHES, Checkout, git, normal};

const CODE: [&str; 9] =
    [".tf", ".tf.json", ".tofu", ".tofu.json", ".hcl", ".sh", ".bash", ".py", ".ps1"];
pub(super) const LINK: &str = "120000";
const SUBMODULE: &str = "160000";

/// Of the files that Git does not track, only these count: the rest are logs and what applies made.
pub(super) fn is_code(name: &str) -> bool {
    CODE.iter().any(|ending| name.ends_with(ending))
        && !name.ends_with(lockfile::FILE_NAME)
        && !name.split('/').any(|folder| CACHES.contains(&folder))
}

pub(super) fn watch_glob(target: &Target, pattern: &str) -> String {
    let whole = Path::new(&glob::Pattern::escape(&target.folder.to_string_lossy())).join(pattern);
    normal(&whole).to_string_lossy().into()
}

fn watched(target: &Target, pattern: &str) -> Vec<PathBuf> {
    glob::glob(&watch_glob(target, pattern)).into_iter().flatten().flatten().collect()
}

/// Its var-files count too, or two branches that differ only there would have one tree.
pub fn places(target: &Target) -> BTreeSet<PathBuf> {
    let var_files = target.var_files.iter().map(|name| normal(&target.folder.join(name)));
    let watched = target.watch.iter().flat_map(|pattern| watched(target, pattern));
    LocalCode::of(&target.folder).places().into_iter().chain(var_files).chain(watched).collect()
}

pub fn require_watched(target: &Target) -> anyhow::Result<()> {
    match target.watch.iter().find(|pattern| watched(target, pattern).is_empty()) {
        Some(pattern) => {
            anyhow::bail!("`watch` has {pattern}, which matches nothing; correct the project file")
        }
        None => Ok(()),
    }
}

/// What Git would record for each of these, none of which it has recorded as it is.
fn identify(top: &Path, names: Vec<String>) -> anyhow::Result<Vec<(String, Option<String>)>> {
    let mut found = Vec::new();
    let mut plain = Vec::new();
    for name in names {
        match top.join(&name).symlink_metadata() {
            Ok(it) if it.is_file() => plain.push((
                name,
                if it.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" },
            )),
            Ok(it) if it.is_symlink() => {
                let id = sha256_hex(top.join(&name).read_link()?.as_os_str().as_encoded_bytes());
                found.push((name, Some(format!("{LINK} {id}"))));
            }
            Ok(_) => found.push((name, Some("a changed submodule".into()))),
            Err(_) => found.push((name, None)),
        }
    }
    for some in plain.chunks(500) {
        let ids = git::run(top, "hash-object --", some.iter().map(|(name, _)| name))?.concat();
        found.extend(
            some.iter()
                .zip(ids.lines())
                .map(|((name, mode), id)| (name.clone(), Some(format!("{mode} {id}")))),
        );
    }
    Ok(found)
}

impl Checkout {
    /// `None` outside Git. `attached` are names relative to the root.
    pub fn tree(
        &self,
        places: BTreeSet<PathBuf>,
        attached: &[&str],
    ) -> anyhow::Result<Option<Tree>> {
        let Some(root) = self.name_of(&self.root).filter(|_| self.is_git) else { return Ok(None) };
        let commit = git::run(&self.top, "rev-parse --verify --quiet", ["HEAD"])
            .ok()
            .map(|id| id.concat().trim().into());
        let mut tree =
            Tree { commit, dirty: false, root, places: Vec::new(), files: BTreeMap::new() };
        let attached: BTreeSet<PathBuf> =
            attached.iter().map(|name| normal(&self.root.join(name))).collect();
        let mut covered = BTreeSet::<PathBuf>::new();
        let mut waiting = places;
        while !waiting.is_empty() {
            // A module may lie in a submodule, which only its own Git knows the files of.
            let mut by_repository = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
            for place in std::mem::take(&mut waiting) {
                let Some((name, top)) = self.name_of(&place).zip(git::top(&place)) else {
                    continue;
                };
                if covered.insert(place.clone()) {
                    tree.places.push(name);
                    by_repository.entry(top.into()).or_default().push(place);
                }
            }
            for (top, places) in by_repository {
                waiting.extend(self.add(&mut tree, &top, &places, &attached)?);
            }
        }
        Ok(Some(tree))
    }

    /// Returns what the links among the files lead to.
    fn add(
        &self,
        tree: &mut Tree,
        top: &Path,
        places: &[PathBuf],
        attached: &BTreeSet<PathBuf>,
    ) -> anyhow::Result<Vec<PathBuf>> {
        let staged =
            git::run(top, "ls-files -z --stage --", places)?.into_iter().filter_map(|line| {
                let (id, name) = line.split_once('\t')?;
                Some((name.to_owned(), Some(id.rsplit_once(' ')?.0.to_owned())))
            });
        let status =
            git::run(top, "status --porcelain -z --no-renames --untracked-files=all --", places)?;
        let counts = |(state, name): &(&str, &str)| {
            *state != "?? " || is_code(name) && !attached.contains(&top.join(name))
        };
        let differing = status.iter().filter_map(|line| line.split_at_checked(3)).filter(counts);
        let differing = identify(top, differing.map(|(_, name)| name.into()).collect())?;
        // The plan has a var-file's values, so the apply does not need an untracked one.
        tree.dirty |= !differing.is_empty()
            || status.iter().any(|line| line.trim_end_matches(".json").ends_with(".tfvars"));
        let mut links = Vec::new();
        for (name, id) in staged.chain(differing) {
            let file = top.join(name);
            let Some(name) = self.name_of(&file) else { continue };
            links.extend(
                id.as_ref()
                    .filter(|id| id.starts_with(LINK))
                    .and_then(|_| file.canonicalize().ok()),
            );
            match id {
                Some(id) if id.starts_with(SUBMODULE) && !file.join(".git").exists() => {
                    tree.files.insert(name, "an empty submodule".into())
                }
                Some(id) => tree.files.insert(name, id),
                None => tree.files.remove(&name),
            };
        }
        Ok(links)
    }

    /// This checkout's tree, over what the plan's covers and the places that the root uses here.
    pub fn tree_for(
        &self,
        own: &BTreeSet<PathBuf>,
        plan: &statekeep_api::Plan,
    ) -> anyhow::Result<Option<Tree>> {
        let recorded =
            plan.checkout.iter().flat_map(|it| &it.places).map(|name| normal(&self.top.join(name)));
        let attached: Vec<&str> = plan.attachments.iter().map(|it| &*it.name).collect();
        self.tree(own.iter().cloned().chain(recorded).collect(), &attached)
    }

    /// Whether the plan was made from this tree; outside Git, whether it was made from none.
    pub fn is_source_of(
        &self,
        target: &Target,
        plan: &statekeep_api::Plan,
    ) -> anyhow::Result<bool> {
        let here = self.tree_for(&places(target), plan)?.map(|tree| sha256_hex(&tree.identity()));
        Ok(here.as_ref() == plan.checkout.as_ref().map(|it| &it.tree))
    }
}
