//! A source tree, read once for all the rules.

pub mod ignore;
pub mod module;
pub mod pipeline;
pub mod provider;
mod root;
pub mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use statekeep_formats::hcl::Block;
use statekeep_scan::Catalog;
use walkdir::WalkDir;

pub use self::module::Module;
use self::pipeline::Pipeline;
pub use self::root::{LockFile, Root};
use crate::project::Project;
use crate::register::Register;
use crate::settings::Settings;
use crate::{FileError, files, git};

const OTHERS_CODE: [&str; 6] =
    [".git", ".terraform", ".terragrunt-cache", "node_modules", ".venv", ".external_modules"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
}

#[derive(Default)]
pub struct Options {
    /// The Git branch or commit that lock files are compared with; by default, `HEAD`.
    pub base: Option<String>,
    pub backend_configs: Vec<String>,
}

pub struct Repository {
    pub folder: PathBuf,
    /// By folder. Local modules outside the folder are here too.
    pub modules: BTreeMap<PathBuf, Module>,
    pub roots: Vec<Root>,
    pub pipelines: Vec<Pipeline>,
    pub unreadable: Vec<(Place, String)>,
    /// Empty outside Git.
    pub tracked: Vec<PathBuf>,
    pub project: Option<Project>,
    pub register: Register,
    pub catalog: Catalog,
    /// The files that have an ignore comment.
    pub annotated: BTreeMap<PathBuf, String>,
    pub files: usize,
}

enum Parsed {
    Code(Block),
    Pipeline(Option<Pipeline>),
}

pub(crate) fn at(file: &Path, line: usize) -> Place {
    Place { file: file.into(), line }
}

fn parse(file: &Path) -> (String, Result<Parsed, (usize, String)>) {
    let text = match crate::read_text(file) {
        Ok(text) => text,
        Err(error) => return (String::new(), Err((1, error.problem))),
    };
    let parsed = match files::is_configuration(file) {
        true => {
            files::parse(file, &text).map(Parsed::Code).map_err(|error| (error.line, error.message))
        }
        false => Pipeline::read(file, &text).map(Parsed::Pipeline),
    };
    (text, parsed)
}

impl Repository {
    pub fn read(folder: &Path, options: &Options, catalog: Catalog) -> Result<Self, FileError> {
        let folder = folder.canonicalize().map_err(|error| FileError::new(folder, error))?;
        if !folder.is_dir() {
            return Err(FileError::new(&folder, "it is a file; name its folder"));
        }
        let (modules, roots, pipelines, unreadable, tracked, annotated, files) = Default::default();
        let project = Project::find(&folder)?;
        let register = Register::find(&folder)?;
        let mut repository = Self {
            folder,
            modules,
            roots,
            pipelines,
            unreadable,
            tracked,
            project,
            register,
            catalog,
            annotated,
            files,
        };
        let mut waiting = repository.walk();
        let mut seen = BTreeSet::new();
        while !waiting.is_empty() {
            repository.add(waiting);
            let called = repository.modules.values().flat_map(|module| &module.calls);
            let outside = called
                .filter(|it| !repository.modules.contains_key(*it) && seen.insert((*it).clone()));
            waiting = outside
                .flat_map(|it| it.read_dir())
                .flatten()
                .flatten()
                .map(|it| it.path())
                .filter(|it| files::is_configuration(it))
                .collect();
        }
        repository.find_roots(options)?;
        repository.ask_git(options).map_err(|error| FileError::new(&repository.folder, error))?;
        Ok(repository)
    }

    fn walk(&mut self) -> Vec<PathBuf> {
        let is_own = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !OTHERS_CODE.iter().any(|name| entry.file_name() == *name)
        };
        let mut files = Vec::new();
        for entry in WalkDir::new(&self.folder).sort_by_file_name().into_iter().filter_entry(is_own)
        {
            match entry {
                Ok(entry) if entry.path().is_dir() => {}
                Ok(entry) => files.extend(Some(entry.into_path()).filter(|it| {
                    files::is_configuration(it) || pipeline::Platform::of(it).is_some()
                })),
                Err(error) => self.unreadable.push((
                    at(error.path().unwrap_or(&self.folder), 1),
                    "it cannot be listed".into(),
                )),
            }
        }
        files
    }

    fn add(&mut self, files: Vec<PathBuf>) {
        let parsed: Vec<_> = files.into_par_iter().map(|file| (parse(&file), file)).collect();
        for ((text, parsed), file) in parsed {
            self.files += 1;
            let folder = file.parent().unwrap_or(&file).to_owned();
            match parsed {
                Ok(Parsed::Code(block)) => {
                    self.modules.entry(folder).or_default().add(file.clone(), block)
                }
                Ok(Parsed::Pipeline(pipeline)) => self.pipelines.extend(pipeline),
                Err((line, cause)) => {
                    self.unreadable.push((at(&file, line), cause));
                    if files::is_configuration(&file) {
                        self.modules.entry(folder).or_default().is_partly_unread = true;
                    }
                }
            }
            if text.contains(ignore::IGNORE) {
                self.annotated.insert(file, text);
            }
        }
    }

    fn ask_git(&mut self, options: &Options) -> std::io::Result<()> {
        let folder = &self.folder;
        let Some(top) = git::top(folder) else {
            return options
                .base
                .as_ref()
                .map_or(Ok(()), |_| Err(std::io::Error::other("--base needs a Git checkout")));
        };
        self.tracked =
            git::run(folder, "ls-files -z", ["."])?.iter().map(|name| folder.join(name)).collect();
        let base = options
            .base
            .as_ref()
            .map(|base| git::merge_base(folder, base))
            .transpose()?
            .unwrap_or("HEAD".into());
        // A checkout with no commit yet has nothing to compare with.
        let changed = git::run(folder, "diff --name-only --no-renames -z", [&base, "--", "."])
            .unwrap_or_default();
        let changed: BTreeMap<PathBuf, String> =
            changed.into_iter().map(|name| (top.join(&name), name)).collect();
        let own = self.roots.iter().filter(|root| git::top(&root.folder) == Some(top));
        let ignored: BTreeSet<_> =
            git::ignored(folder, &own.map(Root::lock_file).collect::<Vec<_>>())?
                .into_iter()
                .collect();
        for root in &mut self.roots {
            root.is_lock_ignored = ignored.contains(&root.lock_file());
            let old = changed
                .get(&root.lock_file())
                .and_then(|name| git::run(top, "show", [format!("{base}:{name}")]).ok());
            root.earlier_lock = old.and_then(|text| {
                LockFile::parse(text.concat().trim_start_matches('\u{feff}')).ok()
            });
        }
        Ok(())
    }

    pub fn settings(&self) -> Option<&Settings> {
        self.project.as_ref().map(|project| &project.settings)
    }

    /// Every top-level block of this kind, with its file.
    pub fn blocks<'r>(&'r self, kind: &'r str) -> impl Iterator<Item = (&'r Path, &'r Block)> {
        self.modules.values().flat_map(move |module| module.blocks(kind))
    }

    /// Each place that asks for a provider, and each lock entry that only a remote module explains.
    pub fn provider_uses(&self) -> Vec<(String, Place)> {
        let asked = self
            .modules
            .values()
            .flat_map(Module::providers)
            .map(|(source, it)| (source, it.place));
        let locked = self.roots.iter().flat_map(|root| {
            root.locked().filter(|(source, ..)| !root.providers.contains_key(*source))
        });
        asked.chain(locked.map(|(source, place, _)| (source.clone(), place))).collect()
    }

    /// The root's own module, and the local ones under it.
    pub fn modules_of<'r>(&'r self, root: &'r Root) -> impl Iterator<Item = &'r Module> {
        root.modules.iter().filter_map(|folder| self.modules.get(folder))
    }

    /// Relative to the folder that is checked, where it lies inside.
    pub fn name_of<'p>(&self, file: &'p Path) -> &'p Path {
        file.strip_prefix(&self.folder)
            .ok()
            .map_or(file, |name| if name == Path::new("") { Path::new(".") } else { name })
    }
}
