//! A team's source tree: the rules of `check`, the provider register, the project file, a root's
//! backend and local modules, and evict's edits.

pub mod backend;
pub mod evict;
pub mod files;
pub mod git;
pub mod links;
mod mentions;
pub mod modules;
pub mod order;
pub mod project;
pub mod provider_source;
pub mod register;
pub mod report;
pub mod rules;
mod settings;
pub mod source;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use statekeep_formats::{hcl, text};

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct FileError {
    file: PathBuf,
    problem: String,
}

impl FileError {
    fn new(file: &Path, problem: impl ToString) -> Self {
        Self { file: file.into(), problem: problem.to_string() }
    }
}

pub fn read_text(file: &Path) -> Result<String, FileError> {
    let bytes = std::fs::read(file).map_err(|error| FileError::new(file, error))?;
    Ok(text::decode(&bytes).map_err(|error| FileError::new(file, error))?.into())
}

/// Parses `text` and hands it to `read`; an error from either names the file.
fn read_hcl<T>(
    file: &Path,
    text: &str,
    read: impl FnOnce(hcl::Block) -> Result<T, hcl::Error>,
) -> Result<T, FileError> {
    hcl::parse(text).and_then(read).map_err(|error| FileError::new(file, error))
}
