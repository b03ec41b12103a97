//! The folders in which a client is run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use statekeep_formats::lockfile::Locked;
use statekeep_formats::{hcl, lockfile};

use super::provider::Requirement;
use super::{Module, Options, Place, Repository, at};
use crate::backend::{Backend, is_override};
use crate::provider_source::short_source;
use crate::{FileError, read_text};

const SAMPLES: [&str; 9] = [
    "example",
    "examples",
    "test",
    "tests",
    "fixtures",
    "testdata",
    "samples",
    "recipes",
    "templates",
];

/// Each entry with its line, by short source.
pub struct LockFile(pub BTreeMap<String, (usize, Locked)>);

pub struct Root {
    pub folder: PathBuf,
    /// Its own folder first.
    pub modules: Vec<PathBuf>,
    /// Where a finding about the root as a whole goes.
    pub anchor: Place,
    pub backend: Option<Backend>,
    /// Those of all its modules.
    pub providers: BTreeMap<String, Requirement>,
    pub lock: Option<LockFile>,
    pub is_lock_ignored: bool,
    /// The lock file at the Git base, if it has changed since.
    pub earlier_lock: Option<LockFile>,
    /// It lies among examples or tests, where a finding about the root as a whole matters less.
    pub is_sample: bool,
    /// The project file lists it, so statekeep supplies its backend's settings.
    pub is_listed: bool,
}

impl LockFile {
    pub(super) fn parse(text: &str) -> Result<Self, hcl::Error> {
        let parsed = hcl::parse(text)?;
        let line = |source: &String| {
            parsed.blocks().iter().find(|it| it.labels.contains(source)).map_or(1, |it| it.line)
        };
        Ok(Self(
            lockfile::read(text)?
                .into_iter()
                .map(|(source, it)| (short_source(&source), (line(&source), it)))
                .collect(),
        ))
    }
}

impl Root {
    pub fn lock_file(&self) -> PathBuf {
        self.folder.join(lockfile::FILE_NAME)
    }

    pub fn locked(&self) -> impl Iterator<Item = (&String, Place, &Locked)> {
        self.lock
            .iter()
            .flat_map(|lock| &lock.0)
            .map(|(source, (line, it))| (source, at(&self.lock_file(), *line), it))
    }

    /// Every provider that it runs, those of remote modules too as far as the lock file tells.
    pub fn all_providers(&self) -> BTreeMap<&String, (Place, Option<&Locked>)> {
        let mut all: BTreeMap<_, _> =
            self.locked().map(|(source, place, locked)| (source, (place, Some(locked)))).collect();
        for (source, Requirement { place, .. }) in &self.providers {
            all.entry(source).or_insert((place.clone(), None)).0 = place.clone();
        }
        all
    }

    /// Its backend if that is wholly known, and of this kind.
    pub fn complete_backend(&self, kind: &str) -> Option<(Place, &Backend)> {
        let backend = self.backend.as_ref().filter(|it| it.kind == kind && !it.is_partial())?;
        Some((at(&backend.file, backend.line), backend))
    }
}

fn backend_of(module: &Module) -> Option<Backend> {
    let declared = module.files.iter().filter_map(|(file, parsed)| Backend::in_file(file, parsed));
    declared.max_by_key(|backend| {
        (is_override(&backend.file), backend.file.to_string_lossy().contains(".tofu"))
    })
}

impl Repository {
    /// A root has a backend, or else is called by nobody and has what only roots have.
    pub(super) fn find_roots(&mut self, options: &Options) -> Result<(), FileError> {
        let called: BTreeSet<&PathBuf> =
            self.modules.values().flat_map(|module| &module.calls).collect();
        let targets = self.project.iter().flat_map(|project| project.targets(None)).flatten();
        let listed: BTreeSet<PathBuf> = targets.map(|target| target.folder).collect();
        let needs: BTreeMap<_, _> =
            self.modules.iter().map(|(folder, module)| (folder, module.providers())).collect();
        for (folder, module) in
            self.modules.iter().filter(|(folder, _)| folder.starts_with(&self.folder))
        {
            let Some((file, parsed)) = module
                .blocks("terraform")
                .next()
                .or(module.files.first().map(|(file, it)| (&**file, it)))
            else {
                continue;
            };
            let backend = backend_of(module);
            let lock_file = folder.join(lockfile::FILE_NAME);
            let is_listed = listed.contains(folder);
            let has_work =
                ["resource", "data", "module"].iter().any(|it| module.blocks(it).next().is_some());
            let has_signs = *folder == self.folder && (has_work || self.modules.len() == 1)
                || lock_file.exists()
                || module.blocks("provider").next().is_some();
            let is_library = self.name_of(folder).iter().any(|name| name == "modules")
                && !self.is_sample(folder);
            if !(backend.is_some()
                || is_listed
                || has_signs && !is_library && !called.contains(folder))
            {
                continue;
            }
            let modules = self.reach(folder);
            let mut providers = BTreeMap::<String, Requirement>::new();
            for (source, its) in modules.iter().filter_map(|folder| needs.get(folder)).flatten() {
                providers
                    .entry(source.clone())
                    .and_modify(|all| all.constraints.extend(its.constraints.clone()))
                    .or_insert(its.clone());
            }
            let lock = lock_file.exists().then(|| {
                let text = read_text(&lock_file)
                    .map_err(|error| hcl::Error { line: 1, message: error.problem })?;
                LockFile::parse(&text)
            });
            let lock = lock
                .transpose()
                .map_err(|error| self.unreadable.push((at(&lock_file, error.line), error.message)));
            let arguments = if backend.is_some() { &options.backend_configs[..] } else { &[] };
            let base = if arguments.iter().all(|it| it.contains('=') || folder.join(it).exists()) {
                folder
            } else {
                Path::new(".")
            };
            // With a state of its own, `test` is an environment.
            let is_environment =
                backend.is_some() && self.name_of(folder).iter().any(|it| it == "test");
            self.roots.push(Root {
                anchor: at(file, parsed.line),
                backend: backend.map(|it| it.with_overrides(base, arguments)).transpose()?,
                lock: lock.ok().flatten(),
                is_sample: self.is_sample(folder) && !is_environment,
                folder: folder.clone(),
                is_lock_ignored: false,
                earlier_lock: None,
                modules,
                providers,
                is_listed,
            });
        }
        Ok(())
    }

    pub(crate) fn is_sample(&self, folder: &Path) -> bool {
        self.name_of(folder).iter().any(|name| SAMPLES.iter().any(|it| name == *it))
    }

    fn reach(&self, root: &Path) -> Vec<PathBuf> {
        let mut found = vec![root.to_owned()];
        let mut seen = BTreeSet::from([root]);
        let mut next = 0;
        while let Some(module) = found.get(next).map(|folder| self.modules.get(folder)) {
            found.extend(
                module.into_iter().flat_map(|it| &it.calls).filter(|it| seen.insert(it)).cloned(),
            );
            next += 1;
        }
        found
    }
}
