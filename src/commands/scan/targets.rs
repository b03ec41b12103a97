//! The files that a target stands for.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use statekeep_formats::plan::looks_like_a_zip;
use walkdir::{DirEntry, WalkDir};

const MAX_FILE_SIZE: u64 = 1_000_000_000;
pub const SNIFFED_BYTES: u64 = 2048;
/// A state of any name shows one of these near its start.
const TELLING_KEYS: [&str; 4] =
    ["\"lineage\"", "\"encrypted_data\"", "\"deployment\"", "\"checkpoint\""];

pub struct Target {
    pub name: String,
    pub content: io::Result<Vec<u8>>,
}

/// One at a time, so that only one is in memory.
pub fn find(target: &Path) -> Box<dyn Iterator<Item = Target>> {
    let one = |name: String, content| Box::new(std::iter::once(Target { name, content }));
    if target == Path::new("-") {
        return one("stdin".into(), read(io::stdin()));
    }
    if !target.is_dir() {
        return one(target.display().to_string(), File::open(target).and_then(read));
    }
    let entries = WalkDir::new(target)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_others_code(entry));
    Box::new(entries.filter_map(|entry| match entry {
        Ok(entry) => {
            let content = read_if_wanted(entry.path()).transpose()?;
            Some(Target { name: entry.path().display().to_string(), content })
        }
        Err(error) => {
            Some(Target { name: error.path()?.display().to_string(), content: Err(error.into()) })
        }
    }))
}

fn is_others_code(entry: &DirEntry) -> bool {
    let folders = [".git", "node_modules", ".terraform/providers", ".terraform/modules"];
    entry.depth() > 0 && folders.iter().any(|folder| entry.path().ends_with(folder))
}

fn read(source: impl Read) -> io::Result<Vec<u8>> {
    let mut content = Vec::new();
    match source.take(MAX_FILE_SIZE + 1).read_to_end(&mut content)? as u64 {
        ..=MAX_FILE_SIZE => Ok(content),
        _ => Err(io::Error::other("it is over 1 GB")),
    }
}

fn read_if_wanted(file: &Path) -> io::Result<Option<Vec<u8>>> {
    // A migration leaves an empty state file behind.
    if !file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0) {
        return Ok(None);
    }
    if !is_named_like_one(&file.file_name().unwrap_or_default().to_string_lossy()) {
        let mut start = Vec::new();
        File::open(file)?.take(SNIFFED_BYTES).read_to_end(&mut start)?;
        if !starts_like_one(&start) {
            return Ok(None);
        }
    }
    read(File::open(file)?).map(Some)
}

pub fn is_named_like_one(name: &str) -> bool {
    name.ends_with(".tfstate")
        || name.contains(".tfstate.") && name.ends_with(".backup")
        || name.ends_with("tfplan")
}

pub fn starts_like_one(start: &[u8]) -> bool {
    if looks_like_a_zip(start) {
        // The name of the first member, which in a plan is `tfplan`.
        return start.get(30..).is_some_and(|name| name.starts_with(b"tfplan"));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(start);
    let versioned = text.contains("\"version\"") || text.contains("\"meta\"");
    let old = text.contains("\"serial\"") && text.contains("\"modules\"");
    text.trim_start().starts_with('{')
        && versioned
        && (old || TELLING_KEYS.iter().any(|key| text.contains(key)))
}
