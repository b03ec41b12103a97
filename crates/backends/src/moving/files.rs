//! The local backend's files. A state's `.backup` files are its history.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::{DirBuilder, File};
use std::io::Read;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::json;
use statekeep_api::Time;
use statekeep_seal::files::{IfExists, write_private};
use walkdir::WalkDir;

use super::{Found, Lock, Revision, Source, Target, block, locked, script, stem_of};
use crate::Result;
use crate::fault::{Fault, Layer};

const WORKSPACES: &str = "terraform.tfstate.d/";

/// Closing any handle on a file ends this process's lock on it, so those that read a state are
/// kept, by its name, until it is unlocked.
pub struct Files(PathBuf, RefCell<HashMap<String, Vec<File>>>);

fn failed(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |cause| {
        Layer::Config
            .fault(format!("{}: {cause}", path.display()), "Check its name and its permissions")
    }
}

fn found(file: &Path) -> Found {
    let name = file.display().to_string();
    let workspace = name
        .rsplit_once(WORKSPACES)
        .and_then(|(_, rest)| Some(rest.strip_suffix("/terraform.tfstate")?.into()));
    Found { key: name.clone(), name, is_named: workspace.is_some(), workspace, ..Found::default() }
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        path.canonicalize()
            .or_else(|_| std::path::absolute(path))
            .map(|path| Self(path, RefCell::default()))
            .map_err(failed(path))
    }
}

fn in_folder(folder: &Path, file: &Path) -> Found {
    let relative = file.strip_prefix(folder).unwrap_or(file).to_string_lossy();
    match relative.rsplit_once(WORKSPACES).filter(|(_, rest)| rest.ends_with("/terraform.tfstate"))
    {
        Some((root, _)) => {
            Found { stem: root.trim_end_matches('/').into(), is_named: false, ..found(file) }
        }
        None => Found { stem: stem_of(&relative), ..found(file) },
    }
}

fn states_below(folder: &Path) -> Result<Vec<PathBuf>> {
    // The file of that name under `.terraform` holds a backend's settings.
    let is_own = |entry: &walkdir::DirEntry| {
        entry.depth() == 0
            || ![".terraform", ".git", ".terragrunt-cache"]
                .iter()
                .any(|name| entry.file_name() == *name)
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_own) {
        let file = entry.map_err(|cause| failed(folder)(io::Error::other(cause)))?.into_path();
        if file.extension().is_some_and(|extension| extension == "tfstate") && !file.is_dir() {
            files.push(file);
        }
    }
    Ok(files)
}

fn revision(file: &Path) -> io::Result<Revision> {
    let micros =
        file.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros()
            as i64;
    let name = file.display().to_string();
    Ok(Revision {
        mark: Some(format!("{name}@{micros}")),
        time: Some(micros.into()),
        handle: name.clone(),
        name,
        ..Revision::default()
    })
}

/// `NAME.NUMBER.backup` in order, with other backups among them by their times, and then the state.
fn history(file: &Path) -> io::Result<Vec<Revision>> {
    let folder = file.parent().unwrap_or(file);
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let mut numbered = Vec::new();
    let mut others = Vec::new();
    for entry in folder.exists().then(|| fs::read_dir(folder)).transpose()?.into_iter().flatten() {
        let entry = entry?;
        let whole = entry.file_name().to_string_lossy().into_owned();
        let middle = whole
            .strip_prefix(&*name)
            .filter(|rest| rest.starts_with('.'))
            .and_then(|rest| rest.strip_suffix(".backup"));
        match middle.map(|middle| middle.trim_start_matches('.').parse::<u64>()) {
            Some(Ok(number)) => numbered.push((number, revision(&entry.path())?)),
            Some(Err(_)) => others.push(revision(&entry.path())?),
            None => {}
        }
    }
    numbered.sort_by_key(|(number, _)| *number);
    let mut revisions: Vec<_> = numbered.into_iter().map(|(_, revision)| revision).collect();
    for other in others {
        let place = revisions.iter().position(|it| it.time > other.time).unwrap_or(revisions.len());
        revisions.insert(place, other);
    }
    revisions.extend(file.exists().then(|| revision(file)).transpose()?);
    Ok(revisions)
}

#[async_trait(?Send)]
impl Source for Files {
    async fn states(&self) -> Result<Vec<Found>> {
        let mut states = Vec::new();
        if self.0.metadata().map_err(failed(&self.0))?.is_dir() {
            states.extend(states_below(&self.0)?.iter().map(|file| in_folder(&self.0, file)));
        } else {
            states.push(found(&self.0));
            let folder = self.0.with_file_name("");
            let workspaces = self.0.with_file_name(WORKSPACES);
            if self.0.ends_with("terraform.tfstate") && workspaces.is_dir() {
                states
                    .extend(states_below(&workspaces)?.iter().map(|file| in_folder(&folder, file)));
            }
        }
        for state in &mut states {
            state.revisions = self.revisions(state).await?;
        }
        Ok(states)
    }

    async fn revisions(&self, state: &Found) -> Result<Vec<Revision>> {
        history(state.key.as_ref()).map_err(failed(state.key.as_ref()))
    }

    async fn read(&self, _: &Found, revision: &Revision, _: Option<u64>) -> Result<Option<Bytes>> {
        let failed = failed(revision.handle.as_ref());
        let mut content = Vec::new();
        let mut file = File::open(&revision.handle).map_err(&failed)?;
        file.read_to_end(&mut content).map_err(failed)?;
        if let Some(kept) = self.1.borrow_mut().get_mut(&revision.handle) {
            kept.push(file);
        }
        Ok(Some(content.into()))
    }

    async fn lock(&self, state: &Found, _: &str) -> Result<Lock> {
        let path = Path::new(&state.key);
        let file = File::open(path).map_err(failed(path))?;
        if fcntl_lock(&file, FlockOperation::NonBlockingLockShared).is_err() {
            let record = path.with_file_name(format!(
                ".{}.lock.info",
                path.file_name().unwrap_or_default().display()
            ));
            return Err(locked(
                &serde_json::from_slice(&fs::read(record).unwrap_or_default()).unwrap_or_default(),
            ));
        }
        self.1.borrow_mut().insert(state.key.clone(), Vec::new());
        Ok(Lock::File(file))
    }

    async fn unlock(&self, state: &Found, _: Lock) -> Result<()> {
        self.1.borrow_mut().remove(&state.key);
        Ok(())
    }

    fn retirement(&self, states: &[&Found]) -> Vec<String> {
        let body = ["cp moved.tfstate \"$1\" && rm -f \"$1\".backup \"$1\".*.backup".into()];
        script(&body, states.iter().map(|state| state.key.clone()))
    }
}

#[async_trait(?Send)]
impl Target for Files {
    fn place(&self, stem: Option<&str>) -> Found {
        match stem {
            None if self.0.is_file() || self.0.extension().is_some() && !self.0.is_dir() => {
                found(&self.0)
            }
            _ => found(&self.0.join(stem.unwrap_or_default()).join("terraform.tfstate")),
        }
    }

    async fn prepare(&self, state: &Found) -> Result<()> {
        let file = Path::new(&state.key);
        let folder =
            DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file));
        folder
            .and_then(|()| File::options().create(true).append(true).mode(0o600).open(file))
            .map(drop)
            .map_err(failed(file))
    }

    async fn write(
        &self,
        state: &Found,
        _: &Lock,
        content: Bytes,
        earlier: Option<i64>,
        time: Time,
    ) -> Result<()> {
        let file = PathBuf::from(
            earlier.map_or(state.key.clone(), |number| format!("{}.{number}.backup", state.key)),
        );
        if earlier.is_some() && fs::read(&file).is_ok_and(|there| there != content) {
            return Err(Layer::Config.fault(
                format!("{} is there, with other content", file.display()),
                "Move it away, or choose another folder",
            ));
        }
        let modified = UNIX_EPOCH + Duration::from_micros(time.micros().max(0) as u64);
        let written = write_private(&file, &content, IfExists::Replace);
        written.and_then(|()| File::open(&file)?.set_modified(modified)).map_err(failed(&file))
    }

    fn backend_block(&self, state: &Found) -> String {
        block("local", &[("path", json!(state.key))])
    }
}
