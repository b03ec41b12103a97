//! What a root uses on disk: its local modules, and the files that their code names outside them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::{configuration_files, parse};
use crate::links::normal;
use crate::{links, mentions, read_text};

#[derive(Default)]
pub struct LocalCode {
    /// The root and every local module under it, at any depth, with links resolved.
    pub folders: BTreeSet<PathBuf>,
    /// What the code names by a path with `..` in it, as in `file()` or a provisioner.
    pub mentioned: BTreeSet<PathBuf>,
    /// The links on the way to either, and those of either that are missing.
    pub ways: BTreeSet<PathBuf>,
    /// The files with a module call that cannot be followed: its source is computed, or they do not parse.
    pub unfollowed: BTreeSet<PathBuf>,
    /// The files with a path that could lead anywhere, as in `file(var.name)`.
    pub computed: BTreeSet<PathBuf>,
}

/// `None` if some cannot be told.
fn sources_in(file: &Path, text: &str) -> Option<Vec<String>> {
    if !text.contains("module") {
        return Some(Vec::new());
    }
    let parsed = parse(file, text).ok()?;
    let calls = parsed.blocks().iter().filter(|block| block.kind == "module");
    let sources = calls.filter_map(|call| call.peek("source"));
    sources.map(|source| source.text().ok().filter(|text| !text.contains("${"))).collect()
}

impl LocalCode {
    /// What a Terragrunt unit's `files` name. Their paths start at the unit.
    pub fn of_unit(unit: &Path, files: impl Iterator<Item = PathBuf>) -> Self {
        let mut code = Self::default();
        for file in files.filter(|file| file.extension().is_some_and(|it| it == "hcl")) {
            let text = read_text(&file).unwrap_or_default();
            // Other units count through their outputs, and the source through its own code.
            let is_own = |line: &&str| {
                !["config_path", "paths", "source"]
                    .contains(&line.split('=').next().unwrap_or_default().trim())
            };
            let own = Vec::from_iter(text.lines().filter(is_own)).join("\n");
            code.note(&file, &own, [unit, unit], |_| false);
            for name in mentions::in_parents(&own) {
                let mut places = unit.ancestors().skip(1).map(|folder| folder.join(name));
                // One that is gone may have been nearer than the one that is found now.
                let found = places.find_map(|place| code.reach(&place));
                code.mentioned.extend(found.filter(|it| it.is_file()));
            }
        }
        code
    }

    /// Notes the paths in one file of the module in `folder`.
    fn note(
        &mut self,
        file: &Path,
        text: &str,
        [root, folder]: [&Path; 2],
        is_call: impl Fn(&str) -> bool,
    ) {
        let mut is_computed = mentions::has_computed_path(text);
        for (path, from_module) in mentions::upwards(text).filter(|(path, _)| !is_call(path)) {
            let place = normal(&if from_module { folder } else { root }.join(path));
            // A path to a folder above is the start of one that is computed.
            if root.starts_with(&place) || folder.starts_with(&place) {
                is_computed |= !self.folders.contains(&place);
            } else {
                let found = self.reach(&place);
                self.mentioned.extend(found);
            }
        }
        self.computed.extend(is_computed.then(|| file.to_owned()));
    }
    pub fn of(root: &Path) -> Self {
        let mut code = Self::default();
        let Some(root) = code.reach(root) else { return code };
        let mut waiting = vec![root.clone()];
        while let Some(folder) = waiting.pop() {
            if !code.folders.insert(folder.clone()) {
                continue;
            }
            let files = [false, true]
                .into_iter()
                .flat_map(|tofu| configuration_files(&folder, tofu).unwrap_or_default());
            for file in files.map(|(_, file)| file).collect::<BTreeSet<_>>() {
                let text = read_text(&file).ok();
                let sources = text.as_ref().and_then(|text| sources_in(&file, text));
                code.unfollowed.extend(sources.is_none().then(|| file.clone()));
                for source in sources
                    .iter()
                    .flatten()
                    .filter(|it| it.starts_with("./") || it.starts_with("../"))
                {
                    waiting.extend(code.reach(&normal(&folder.join(source))));
                }
                let is_call = |path: &str| {
                    sources.iter().flatten().any(|source| source.trim_start_matches("./") == path)
                };
                code.note(&file, &text.unwrap_or_default(), [&root, &folder], is_call);
            }
        }
        code
    }

    /// Where `path` really is, if it exists.
    fn reach(&mut self, path: &Path) -> Option<PathBuf> {
        let (passed, end) = links::follow(path);
        self.ways.extend(passed);
        if end.exists() {
            return Some(end);
        }
        self.ways.insert(end);
        None
    }

    /// What a tree covers.
    pub fn places(self) -> BTreeSet<PathBuf> {
        // A link on the way decides which files those are. One to a repository is that one's top.
        let links = self.ways.into_iter().filter(|it| it.is_symlink() && !it.join(".git").exists());
        self.folders.into_iter().chain(self.mentioned).chain(links).collect()
    }
}

pub fn local_folders(root: &Path) -> BTreeSet<PathBuf> {
    LocalCode::of(root).folders
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checkout(files: &[(&str, &str)]) -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        for (file, text) in files {
            std::fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            std::fs::write(top.join(file), text).unwrap();
        }
        (folder, top)
    }

    #[test]
    fn calls_are_followed_through_both_syntaxes_and_round_a_loop() {
        let (_folder, top) = checkout(&[
            (
                "root/main.tf",
                "\u{feff}module \"a\" { source = \"../a\" }\r\nmodule \"r\" { source = \"x/y/z\" }",
            ),
            ("a/main.tf.json", r#"{"module": {"b": {"source": "./b"}}}"#),
            ("a/b/main.tofu", "module \"back\" { source = \"../../root\" }"),
            ("unused/main.tf", ""),
        ]);
        assert_eq!(
            local_folders(&top.join("root")),
            ["root", "a", "a/b"].map(|it| top.join(it)).into()
        );
    }

    #[test]
    fn links_missing_modules_computed_sources_and_named_files_are_told() {
        let main = r#"
            module "linked" { source = "../current" }
            module "gone" { source = "../gone" }
            locals {
              # see ../notes
              script = "bash ../bin/run.sh --all"
              policy = file("${path.module}/../policies/${var.name}.json")
              top    = "${path.module}/.."
              above  = "${path.module}/../${var.name}"
            }"#;
        let (_folder, top) = checkout(&[
            ("root/main.tf", main),
            ("v2/main.tf", "module \"m\" { source = local.source }"),
            ("bin/run.sh", ""),
            ("policies/a.json", ""),
            ("notes", ""),
        ]);
        std::os::unix::fs::symlink("v2", top.join("current")).unwrap();
        let code = LocalCode::of(&top.join("root"));
        let set = |names: &[&str]| names.iter().map(|it| top.join(it)).collect::<BTreeSet<_>>();
        assert_eq!(code.folders, set(&["root", "v2"]));
        assert_eq!(code.mentioned, set(&["bin/run.sh", "policies"]));
        assert_eq!(code.ways, set(&["current", "gone"]));
        assert_eq!(code.computed, set(&["root/main.tf"]));
        assert_eq!(code.unfollowed, set(&["v2/main.tf"]));
    }
}
