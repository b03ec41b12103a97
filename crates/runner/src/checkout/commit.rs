//! The commit that a review names is where the approver reads the code, and it is the planner's
//! word. The applier may not have it, after a squash or in a shallow clone. So a plan carries the
//! commit and its folders as Git objects, whose ids are their hashes, and Git compares those.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, bail};
use statekeep_formats::plan::notes::Tree;

use super::{Checkout, git, normal};

/// `None` for a tree that claims to be no commit's.
fn claimed(tree: &Tree) -> Option<&str> {
    tree.commit.as_deref().filter(|_| !tree.dirty)
}

impl Checkout {
    /// Of a place in a submodule, the commit knows only that submodule.
    fn in_commit(&self, tree: &Tree) -> BTreeSet<PathBuf> {
        let outermost = |place: PathBuf| {
            let inside = place.ancestors().take_while(|it| *it != self.top);
            inside.filter(|it| it.join(".git").exists()).last().unwrap_or(&place).to_owned()
        };
        let places = tree.places.iter().map(|name| normal(&self.top.join(name)));
        places.filter(|it| it.starts_with(&self.top)).map(outermost).collect()
    }

    /// In hex. It has the names and ids of files, and not their content.
    pub fn commit_pack(&self, tree: &Tree) -> anyhow::Result<String> {
        let Some(commit) = claimed(tree) else { return Ok(String::new()) };
        let top_folder = git::run(&self.top, "rev-parse", [format!("{commit}^{{tree}}")])?.concat();
        let listed =
            git::run(&self.top, &format!("ls-tree -r -t -z {commit} --"), self.in_commit(tree))?;
        let folders =
            listed.iter().filter_map(|line| line.strip_prefix("040000 tree ")?.split_once('\t'));
        let ids = [commit, top_folder.trim()].into_iter().chain(folders.map(|(id, _)| id));
        let ids: String = ids.flat_map(|id| [id, "\n"]).collect();
        let pack =
            git::pipe(&self.top, "pack-objects --quiet", ["--stdout"], None, ids.as_bytes())?;
        Ok(hex::encode(pack))
    }

    /// Fails unless the claimed commit has this checkout's files, over the places of `here`.
    pub fn require_commit(&self, planned: &Tree, pack: &str, here: &Tree) -> anyhow::Result<()> {
        let Some(commit) = claimed(planned) else { return Ok(()) };
        let compare = || {
            // A branch's name would be looked up here, and mean something else to the approver.
            hex::decode(commit).ok().filter(|id| [20, 32].contains(&id.len()))?;
            let objects = tempfile::tempdir().ok()?;
            let at = |name| Some((name, objects.path()));
            let pack = hex::decode(pack).ok()?;
            if !pack.is_empty() {
                git::pipe(&self.top, "unpack-objects", ["-q"], at("GIT_OBJECT_DIRECTORY"), &pack)
                    .ok()?;
            }
            let words =
                format!("diff-index --cached --name-only --ignore-submodules=none {commit} --");
            let also = at("GIT_ALTERNATE_OBJECT_DIRECTORIES");
            git::pipe(&self.top, &words, self.in_commit(here), also, &[]).ok()
        };
        let differing = compare().context(
            "the plan names a commit, and does not show what that commit has. Its approval is unused; plan again",
        )?;
        match String::from_utf8_lossy(&differing).lines().next() {
            Some(name) => bail!(
                "the review names commit {commit}, which has another {name} than the plan was made with. Its approval is unused; plan again"
            ),
            None => Ok(()),
        }
    }
}
