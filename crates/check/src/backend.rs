//! The backend that a root module declares, and the one that it was last initialised with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use statekeep_formats::hcl::{Attribute, Block};

use crate::files::{configuration_files, parse};
use crate::{FileError, read_hcl, read_text};

/// The settings that say where a state is.
const PLACES: [&str; 4] = ["address", "lock_address", "unlock_address", "path"];

/// Its settings may hold credentials, so it cannot be printed.
#[derive(Clone)]
pub struct Backend {
    /// `http`, `s3` and so on, or `cloud` for that block.
    pub kind: String,
    pub file: PathBuf,
    pub line: usize,
    /// Nested names are joined with dots. `None` is for a value that is not a literal.
    pub settings: BTreeMap<String, Option<String>>,
}

pub enum Declared {
    /// The folder holds no configuration.
    NotARoot,
    NoBackend,
    Backend(Backend),
}

impl Backend {
    fn empty(kind: &str, file: &Path, line: usize) -> Self {
        Self { kind: kind.into(), file: file.into(), line, settings: BTreeMap::new() }
    }

    /// The one in a file's `terraform` blocks.
    pub fn in_file(file: &Path, parsed: &Block) -> Option<Self> {
        let mut inner =
            parsed.blocks().iter().filter(|it| it.kind == "terraform").flat_map(Block::blocks);
        let block = inner.find(|it| ["backend", "cloud"].contains(&&*it.kind))?;
        let mut backend =
            Self::empty(block.labels.first().unwrap_or(&block.kind), file, block.line);
        backend.add_block("", block);
        Some(backend)
    }

    fn add_block(&mut self, prefix: &str, block: &Block) {
        block.attributes().iter().for_each(|attribute| self.add(prefix, attribute));
        block
            .blocks()
            .iter()
            .for_each(|inner| self.add_block(&format!("{prefix}{}.", inner.kind), inner));
    }

    fn add(&mut self, prefix: &str, attribute: &Attribute) {
        let name = format!("{prefix}{}", attribute.name());
        match attribute.members() {
            Ok(members) => members.iter().for_each(|member| self.add(&format!("{name}."), member)),
            Err(_) if attribute.is_null() => {}
            Err(_) => _ = self.settings.insert(name, attribute.literal()),
        }
    }

    fn add_json(&mut self, name: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::Object(members) => members.iter().for_each(|(key, it)| {
                self.add_json(format!("{name}.{key}").trim_start_matches('.'), it)
            }),
            Value::Array(_) => _ = self.settings.insert(name.into(), None),
            other => {
                _ = self.settings.insert(
                    name.into(),
                    Some(other.as_str().map_or(other.to_string(), String::from)),
                )
            }
        }
    }

    /// A literal that is not empty.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.settings.get(name)?.as_deref().filter(|value| !value.is_empty())
    }

    /// Whether it is set to anything but nothing or false.
    pub fn has(&self, name: &str) -> bool {
        self.settings.get(name).is_some_and(|value| !matches!(value.as_deref(), Some("" | "false")))
    }

    pub fn places(&self) -> impl Iterator<Item = (&'static str, Option<&str>)> {
        PLACES.into_iter().filter_map(|name| Some((name, self.settings.get(name)?.as_deref())))
    }

    /// The settings that name its state, and that `init` must be given if the block lacks them.
    pub fn naming_settings(&self) -> &'static [&'static str] {
        match &*self.kind {
            "s3" => &["bucket", "key"],
            "azurerm" => &["storage_account_name", "container_name", "key"],
            "gcs" => &["bucket"],
            "http" => &["address"],
            "consul" => &["path"],
            _ => &[],
        }
    }

    pub fn is_partial(&self) -> bool {
        !self.naming_settings().iter().all(|name| self.has(name))
    }

    /// Each argument is the value of one `-backend-config`.
    pub fn with_overrides(
        mut self,
        folder: &Path,
        arguments: &[String],
    ) -> Result<Self, FileError> {
        for argument in arguments {
            self.settings.extend(overridden(folder, argument)?.settings);
        }
        Ok(self)
    }
}

pub(crate) fn is_override(file: &Path) -> bool {
    let stem =
        file.file_name().and_then(|name| name.to_str()?.split(".t").next()).unwrap_or_default();
    stem == "override" || stem.ends_with("_override")
}

/// `tofu_files`: whether the client reads `.tofu` files, each in place of its `.tf` twin.
pub fn declared(folder: &Path, tofu_files: bool) -> Result<Declared, FileError> {
    let mut files = configuration_files(folder, tofu_files)?;
    if files.is_empty() {
        return Ok(Declared::NotARoot);
    }
    // The last override file has the last word.
    files.sort_by_key(|(_, file)| is_override(file));
    let mut unreadable = None;
    for (_, file) in files.iter().rev() {
        match declared_in(file) {
            Ok(Some(backend)) => return Ok(Declared::Backend(backend)),
            Ok(None) => {}
            // The client will report it, and it matters here only if no other file has the block.
            Err(error) => unreadable = Some(error),
        }
    }
    unreadable.map_or(Ok(Declared::NoBackend), Err)
}

fn declared_in(file: &Path) -> Result<Option<Backend>, FileError> {
    let text = read_text(file)?;
    if !text.contains("backend") && !text.contains("cloud") {
        return Ok(None);
    }
    Ok(Backend::in_file(file, &parse(file, &text).map_err(|error| FileError::new(file, error))?))
}

fn read_json(file: &Path) -> Result<Value, FileError> {
    serde_json::from_str(&read_text(file)?).map_err(|error| FileError::new(file, error))
}

/// What `init` recorded in the client's data folder, `-backend-config` included.
pub fn initialised(data_folder: &Path) -> Result<Option<Backend>, FileError> {
    let file = data_folder.join("terraform.tfstate");
    if !file.exists() {
        return Ok(None);
    }
    let recorded = &read_json(&file)?["backend"];
    let mut backend = recorded["type"].as_str().map(|kind| Backend::empty(kind, &file, 1));
    backend.iter_mut().for_each(|backend| backend.add_json("", &recorded["config"]));
    Ok(backend)
}

/// The value of one `-backend-config`, which is `KEY=VALUE` or a file in `folder`.
pub fn overridden(folder: &Path, argument: &str) -> Result<Backend, FileError> {
    let mut backend = Backend::empty("", &folder.join(argument), 1);
    let file = backend.file.clone();
    match argument.split_once('=') {
        Some((key, value)) => {
            backend.file = "-backend-config".into();
            match statekeep_formats::hcl::parse(argument).ok().filter(|_| value.starts_with('{')) {
                Some(parsed) => backend.add_block("", &parsed),
                None => backend.add_json(key, &value.into()),
            }
        }
        None if argument.ends_with(".json") => backend.add_json("", &read_json(&file)?),
        None => backend.add_block("", &read_hcl(&file, &read_text(&file)?, Ok)?),
    }
    Ok(backend)
}

#[cfg(test)]
mod tests {
    use super::*;

    const HTTP: &str = "terraform {\n  backend \"http\" {}\n}\n";
    const S3: &str = "terraform {\n  backend \"s3\" {}\n}\n";

    fn kind(files: &[(&str, &str)], tofu_files: bool) -> String {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        match declared(folder.path(), tofu_files) {
            Ok(Declared::NotARoot) => "not a root".into(),
            Ok(Declared::NoBackend) => "none".into(),
            Ok(Declared::Backend(backend)) => backend.kind,
            Err(_) => "unreadable".into(),
        }
    }

    #[test]
    fn the_block_is_found_as_a_client_finds_it() {
        let windows = format!("\u{feff}{}", HTTP.replace('\n', "\r\n"));
        let cases: &[(&[(&str, &str)], &str)] = &[
            (&[("README.md", HTTP), (".hidden.tf", HTTP)], "not a root"),
            (&[("main.tf", "# backend \"http\" {}\n")], "none"),
            (
                &[("main.tf", "data \"terraform_remote_state\" \"x\" {\n backend = \"http\"\n}")],
                "none",
            ),
            (&[("a.tf", "terraform {}"), ("b.tf", &windows)], "http"),
            (&[("main.tf", "terraform {\n cloud {}\n}")], "cloud"),
            (&[("a_override.tf", S3), ("main.tf", HTTP)], "s3"),
            (&[("main.tf.json", r#"{"terraform":{"backend":{"http":{}}}}"#)], "http"),
            (&[("main.tf.json", r#"{"terraform":[{"backend":[{"s3":[{}]}]}]}"#)], "s3"),
            (&[("a.tf", HTTP), ("b.tf", "backend {")], "http"),
            (&[("b.tf", "backend {")], "unreadable"),
        ];
        for (files, expected) in cases {
            assert_eq!(kind(files, true), *expected, "{}", files[0].1);
        }
    }

    #[test]
    fn only_opentofu_reads_tofu_files() {
        let files = [("main.tf", S3), ("main.tofu", HTTP)];
        assert_eq!((kind(&files, true), kind(&files, false)), ("http".into(), "s3".into()));
    }
}
