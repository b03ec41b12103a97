//! The backend that a root module declares, and the one that it was last initialised with.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;
use statekeep_formats::hcl::{self, Block};

use crate::files::configuration_files;
use crate::{FileError, read_hcl, read_text};

/// The settings that say where a state is. Credentials are left unread.
const PLACES: [&str; 4] = ["address", "lock_address", "unlock_address", "path"];

#[derive(Debug)]
pub struct Backend {
    /// `http`, `s3` and so on, or `cloud` for that block.
    pub kind: String,
    pub file: PathBuf,
    /// Those of its settings that say where the state is; `None` for one that is not a literal.
    pub places: BTreeMap<&'static str, Option<String>>,
    pub has_password: bool,
}

#[derive(Debug)]
pub enum Declared {
    /// The folder holds no configuration.
    NotARoot,
    NoBackend,
    Backend(Backend),
}

/// `tofu_files`: whether the client reads `.tofu` files, each in place of its `.tf` twin.
pub fn declared(folder: &Path, tofu_files: bool) -> Result<Declared, FileError> {
    let mut files = configuration_files(folder, tofu_files)?;
    if files.is_empty() {
        return Ok(Declared::NotARoot);
    }
    // The last override file has the last word.
    files.sort_by_key(|(stem, _)| stem == "override" || stem.ends_with("_override"));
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
    if file.extension().is_some_and(|ending| ending == "json") {
        let document = parse_json(file, &text)?;
        let mut settings = objects(&document["terraform"]);
        return Ok(settings.find_map(|settings| {
            let backend = objects(&settings["backend"])
                .find_map(|kinds| kinds.as_object()?.iter().find(|(kind, _)| *kind != "//"));
            let (kind, body) = backend
                .map(|(kind, body)| (kind.as_str(), body))
                .or(settings.get("cloud").map(|body| ("cloud", body)))?;
            Some(from_json(kind, file, objects(body).next()?))
        }));
    }
    read_hcl(file, &text, |mut parsed| {
        for mut settings in parsed.take_blocks("terraform") {
            if let Some(mut block) = settings.take_block("backend")? {
                return Ok(Some(from_hcl(&block.take_label()?, file, &block)));
            }
            if let Some(block) = settings.take_block("cloud")? {
                return Ok(Some(from_hcl("cloud", file, &block)));
            }
        }
        Ok::<_, hcl::Error>(None)
    })
}

/// In Terraform's JSON syntax a block is an object, or a list of them.
fn objects(value: &Value) -> impl Iterator<Item = &Value> {
    value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
        .iter()
        .filter(|item| item.is_object())
}

fn parse_json(file: &Path, text: &str) -> Result<Value, FileError> {
    serde_json::from_str(text).map_err(|error| FileError::new(file, error))
}

fn from_json(kind: &str, file: &Path, settings: &Value) -> Backend {
    let set = PLACES.into_iter().filter(|name| !settings[name].is_null());
    let places = set.map(|name| (name, settings[name].as_str().map(String::from))).collect();
    Backend {
        kind: kind.into(),
        file: file.into(),
        places,
        has_password: !settings["password"].is_null(),
    }
}

fn from_hcl(kind: &str, file: &Path, block: &Block) -> Backend {
    let places =
        PLACES.into_iter().filter_map(|name| Some((name, block.peek(name)?.text().ok()))).collect();
    Backend {
        kind: kind.into(),
        file: file.into(),
        places,
        has_password: block.peek("password").is_some(),
    }
}

/// What `init` recorded in the client's data folder, `-backend-config` included.
pub fn initialised(data_folder: &Path) -> Result<Option<Backend>, FileError> {
    let file = data_folder.join("terraform.tfstate");
    if !file.exists() {
        return Ok(None);
    }
    let backend = &parse_json(&file, &read_text(&file)?)?["backend"];
    Ok(backend["type"].as_str().map(|kind| from_json(kind, &file, &backend["config"])))
}

/// The value of one `-backend-config`, which is `KEY=VALUE` or a file in `folder`.
pub fn overridden(folder: &Path, argument: &str) -> Result<Backend, FileError> {
    if let Some((key, value)) = argument.split_once('=') {
        return Ok(from_json(
            "http",
            Path::new("-backend-config"),
            &serde_json::json!({ key: value }),
        ));
    }
    let file = folder.join(argument);
    let text = read_text(&file)?;
    if argument.ends_with(".json") {
        return Ok(from_json("http", &file, &parse_json(&file, &text)?));
    }
    read_hcl(&file, &text, |parsed| Ok(from_hcl("http", &file, &parsed)))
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
