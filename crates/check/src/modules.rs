//! What a root uses on disk: its local modules, and the files that their code names outside them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use crate::files::configuration_files;
use crate::files::parse;
use crate::links::{self, normal};
use crate::read_text;

#[derive(Default)]
pub struct LocalCode {
    /// The root and every local module under it, at any depth, with links resolved.
    pub folders: BTreeSet<PathBuf>,
    /// What the code names by a path that starts with `../`, as in `file()` or a provisioner.
    pub mentioned: BTreeSet<PathBuf>,
    /// The links on the way to either, and those of either that are missing.
    pub ways: BTreeSet<PathBuf>,
    /// The files with a module call that cannot be followed: its source is computed, or they do not parse.
    pub unfollowed: BTreeSet<PathBuf>,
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

/// Each path that leads upwards, as far as it is literal, and whether it starts at `path.module`.
fn mentions_in(text: &str) -> impl Iterator<Item = (&str, bool)> {
    let is_code = |line: &&str| !["#", "//"].iter().any(|it| line.trim_start().starts_with(it));
    text.lines().filter(is_code).flat_map(|line| {
        line.match_indices("../").filter_map(move |(at, _)| {
            let (before, rest) = line.split_at(at);
            let starts = ["\"", "'", " ", "=", "path.root}/", "path.cwd}/", "\"./"];
            let from_module = before.ends_with("path.module}/");
            let end = rest
                .find(|c: char| !c.is_alphanumeric() && !"./_-+@".contains(c))
                .unwrap_or(rest.len());
            let is_cut = rest[end..].starts_with(['$', '%', '*', '{']);
            let path = if is_cut { rest[..end].rsplit_once('/')?.0 } else { &rest[..end] };
            (from_module || starts.iter().any(|start| before.ends_with(start)))
                .then_some((path, from_module))
        })
    })
}

impl LocalCode {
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
                let mentions = text.iter().flat_map(|text| mentions_in(text));
                for (path, from_module) in mentions.filter(|(path, _)| !is_call(path)) {
                    let place = normal(&if from_module { &folder } else { &root }.join(path));
                    // A path to a folder above is the start of one that is computed.
                    if !root.starts_with(&place) && !folder.starts_with(&place) {
                        let found = code.reach(&place);
                        code.mentioned.extend(found);
                    }
                }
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
        &self.folders | &self.mentioned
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
        assert_eq!(code.unfollowed, set(&["v2/main.tf"]));
    }
}
