//! The local modules that a root calls.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::files::{configuration_files, parse};
use crate::read_text;
use crate::source::module::source_of;

/// What cannot be read is left to the client, whose errors are better.
fn sources_in(file: &Path) -> Option<Vec<String>> {
    let parsed = parse(file, &read_text(file).ok().filter(|text| text.contains("module"))?).ok()?;
    let calls = parsed.blocks().iter().filter(|block| block.kind == "module");
    Some(calls.filter_map(source_of).map(|(_, source)| source).collect())
}

/// `root` and every local module under it, at any depth, with links resolved.
pub fn local_folders(root: &Path) -> BTreeSet<PathBuf> {
    let (mut found, mut waiting) = (BTreeSet::new(), vec![root.to_owned()]);
    while let Some(folder) = waiting.pop() {
        let Some(folder) = folder.canonicalize().ok().filter(|it| found.insert(it.clone())) else {
            continue;
        };
        let files = [false, true]
            .into_iter()
            .flat_map(|tofu| configuration_files(&folder, tofu).unwrap_or_default());
        let files: BTreeSet<PathBuf> = files.map(|(_, file)| file).collect();
        let sources = files.iter().filter_map(|file| sources_in(file)).flatten();
        waiting.extend(
            sources
                .filter(|it| it.starts_with("./") || it.starts_with("../"))
                .map(|it| folder.join(it)),
        );
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_are_followed_through_both_syntaxes_and_round_a_loop() {
        let top = tempfile::tempdir().unwrap();
        for (file, text) in [
            (
                "root/main.tf",
                "\u{feff}module \"a\" { source = \"../a\" }\r\nmodule \"r\" { source = \"x/y/z\" }",
            ),
            ("a/main.tf.json", r#"{"module": {"b": {"source": "./b"}}}"#),
            ("a/b/main.tofu", "module \"back\" { source = \"../../root\" }"),
            ("unused/main.tf", ""),
        ] {
            let file = top.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, text).unwrap();
        }
        let expected =
            ["root", "a", "a/b"].map(|name| top.path().join(name).canonicalize().unwrap());
        assert_eq!(local_folders(&top.path().join("root")), expected.into());
    }
}
