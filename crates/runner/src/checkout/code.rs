//! The configuration that a client has in its working folder. An apply runs the plan's own copy,
//! which is the planner's word, so that copy is compared with this.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::Deserialize;
use statekeep_check::files::configuration_files;
use statekeep_formats::plan::Plan;
use statekeep_formats::plan::config::Module;

use super::Checkout;

pub struct Code {
    /// The root, or Terragrunt's copy of it.
    pub folder: PathBuf,
    /// All that Terragrunt has downloaded for a unit whose source is not local.
    pub download: Option<PathBuf>,
    /// The files that Terragrunt has written into `folder`, which differ from runner to runner.
    pub generated: Vec<PathBuf>,
    /// Where `init` puts what it downloads.
    pub data: PathBuf,
    /// Those that `init` has installed, without the root.
    pub modules: BTreeMap<String, Module>,
}

#[derive(Default, Deserialize)]
struct Manifest {
    #[serde(rename = "Modules")]
    modules: Vec<Module>,
}

impl Checkout {
    fn manifest_file(&self, folder: &Path) -> PathBuf {
        self.data_folder(folder).join("modules/modules.json")
    }

    /// Makes the next `init` download every module again. A cache may come from the planner's job.
    pub fn forget_downloads(&self) -> anyhow::Result<()> {
        let file = self.manifest_file(&self.root);
        match std::fs::remove_file(&file) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", file.display())),
        }
    }
}

/// Git may have checked one commit out with either line ending, but not with a mixture.
fn is_same_text(a: &[u8], b: &[u8]) -> bool {
    let with_returns =
        |text: &[u8]| text.split(|byte| *byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    a == b || with_returns(a) == b || with_returns(b) == a
}

impl Code {
    /// After `init`. `folder` must be absolute.
    pub fn read(checkout: &Checkout, folder: PathBuf) -> anyhow::Result<Self> {
        let file = checkout.manifest_file(&folder);
        let manifest: Manifest = match file.exists() {
            true => serde_json::from_slice(&std::fs::read(&file)?)
                .with_context(|| format!("cannot read {}", file.display()))?,
            false => Manifest::default(),
        };
        let mut modules = Module::by_key(manifest.modules);
        modules.remove("");
        Ok(Self {
            data: checkout.data_folder(&folder),
            folder,
            download: None,
            generated: Vec::new(),
            modules,
        })
    }

    pub fn folder_of(&self, module: &Module) -> PathBuf {
        super::normal(&self.folder.join(&module.dir))
    }

    /// The folders of the modules that were not downloaded.
    pub fn local_folders(&self) -> BTreeSet<PathBuf> {
        let folders = self.modules.values().map(|module| self.folder_of(module));
        folders.filter(|folder| !folder.starts_with(&self.data) && folder.exists()).collect()
    }

    /// Fails unless the plan has each of its modules as they are here: no file more, less or other.
    pub fn require_same(&self, saved: &Plan, is_opentofu: bool) -> anyhow::Result<()> {
        let planned = saved.modules();
        let mut files = BTreeMap::<&str, BTreeMap<&str, &[u8]>>::new();
        for (module, name, content) in saved.configuration_files() {
            files.entry(module).or_default().insert(name, content);
        }
        let is_listed = files.keys().all(|key| planned.contains_key(*key));
        ensure!(
            is_listed && planned.get("").is_some_and(|root| root.dir == "."),
            "the plan's list of modules is not as a client writes it; plan again"
        );
        for (key, module) in &planned {
            let files = files.remove(&**key).unwrap_or_default();
            let folder = match self.modules.get(key) {
                _ if key.is_empty() => self.folder.clone(),
                Some(own) => {
                    self.require_same_place(key, [own, module], &planned, &files)?;
                    self.folder_of(own)
                }
                None => bail!(
                    "the plan has a module {key}, which this checkout does not call; plan again"
                ),
            };
            let own = configuration_files(&folder, is_opentofu)?.into_iter().map(|(_, file)| file);
            let own: BTreeSet<String> = own
                .filter(|it| !it.is_dir())
                .filter_map(|it| Some(it.file_name()?.to_str()?.into()))
                .collect();
            let is_same = |name: &str| {
                let here =
                    own.contains(name).then(|| std::fs::read(folder.join(name)).ok()).flatten();
                here.zip(files.get(name))
                    .is_some_and(|(here, planned)| is_same_text(&here, planned))
            };
            if let Some(name) = files
                .keys()
                .copied()
                .chain(own.iter().map(String::as_str))
                .find(|name| !is_same(name))
            {
                match folder.starts_with(&self.data) {
                    true => bail!(
                        "the plan was made with another {name} in the module {key} than `init` has just downloaded. Pin the module's version, and plan again"
                    ),
                    false => bail!(
                        "the plan was made with another {} than this checkout has; commit that file, and plan again",
                        format!("{}/{name}", module.dir).trim_start_matches("./")
                    ),
                }
            }
        }
        Ok(())
    }

    /// The plan says what `path.module` is, and so where a module's scripts are looked for.
    fn require_same_place(
        &self,
        key: &str,
        [own, planned]: [&Module; 2],
        all: &BTreeMap<String, Module>,
        files: &BTreeMap<&str, &[u8]>,
    ) -> anyhow::Result<()> {
        ensure!(
            own.version == planned.version,
            "the plan has the module {key} at {}, and `init` has just downloaded {}. Pin its version, and plan again",
            planned.version,
            own.version
        );
        if own.dir == planned.dir {
            return Ok(());
        }
        // Two runners may each have their own TF_DATA_DIR.
        let is_moved = self
            .folder_of(own)
            .strip_prefix(&self.data)
            .is_ok_and(|it| Path::new(&planned.dir).ends_with(it));
        let place = |module: &Module| super::normal(&self.folder.join(&module.dir));
        let is_shared = all.iter().any(|(other, it)| {
            place(it) == place(planned)
                && self.modules.get(other).is_none_or(|it| it.dir != own.dir)
        });
        let uses_it =
            files.values().any(|code| String::from_utf8_lossy(code).contains("path.module"));
        ensure!(
            is_moved && !is_shared && !uses_it,
            "the plan has the module {key} in {}, and here it is in {}. Give the plan and the apply the same TF_DATA_DIR, and plan again",
            planned.dir,
            own.dir
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_files_line_endings_may_differ() {
        let same = |a: &str, b: &str| is_same_text(a.as_bytes(), b.as_bytes());
        assert!(same("a\nb\n", "a\r\nb\r\n") && same("a\r\nb\r\n", "a\nb\n"));
        assert!(!same("a \\\nb\n", "a \\\r\nb\n") && !same("set -e\n", "set\r -e\n"));
    }
}
