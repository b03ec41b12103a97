//! The files of one module.

use std::path::{Path, PathBuf};

use statekeep_formats::hcl;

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

pub fn is_configuration(file: &Path) -> bool {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    !name.starts_with('.')
        && [".tf", ".tofu"].iter().any(|ending| name.trim_end_matches(".json").ends_with(ending))
}

/// In the syntax that its name calls for.
pub fn parse(file: &Path, text: &str) -> Result<hcl::Block, hcl::Error> {
    if file.extension().is_some_and(|ending| ending == "json") {
        hcl::parse_json(text)
    } else {
        hcl::parse_code(text)
    }
}

/// The nearest file of this name in `folder` or above it, within the Git checkout.
pub fn nearest(folder: &Path, name: &str) -> Option<PathBuf> {
    nearest_within(folder, crate::git::top(folder).unwrap_or(Path::new("/")), name)
}

pub fn nearest_within(folder: &Path, top: &Path, name: &str) -> Option<PathBuf> {
    folder
        .ancestors()
        .take_while(|it| it.starts_with(top))
        .map(|it| it.join(name))
        .find(|file| file.exists())
}
