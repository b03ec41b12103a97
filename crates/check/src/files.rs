//! The files of one module.

use std::path::{Path, PathBuf};

use crate::FileError;

/// Each file's name without its ending, and its path, in the order in which clients read them.
pub fn configuration_files(
    folder: &Path,
    tofu_files: bool,
) -> Result<Vec<(String, PathBuf)>, FileError> {
    let entries = std::fs::read_dir(folder).map_err(|error| FileError::new(folder, error))?;
    let mut names: Vec<String> =
        entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    let stem = |name: &str| {
        let (name, json) = name.strip_suffix(".json").map_or((name, ""), |name| (name, ".json"));
        let shadowed =
            |stem: &&str| tofu_files && names.binary_search(&format!("{stem}.tofu{json}")).is_ok();
        let tofu = name.strip_suffix(".tofu").filter(|_| tofu_files);
        tofu.or(name.strip_suffix(".tf").filter(|stem| !shadowed(stem))).map(String::from)
    };
    let visible = names.iter().filter(|name| !name.starts_with('.'));
    Ok(visible.filter_map(|name| Some((stem(name)?, folder.join(name)))).collect())
}
