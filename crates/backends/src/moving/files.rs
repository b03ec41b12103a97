//! The local backend's files. A state's `.backup` files are its history.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use async_trait::async_trait;
use bytes::Bytes;
use rustix::fs::{FlockOperation, fcntl_lock};
use serde_json::json;
use statekeep_api::Time;
use statekeep_seal::files::{IfExists, write_private};
use walkdir::WalkDir;

use super::{Found, Lock, Revision, Source, Target, block, locked, script, stem_of};
use crate::{Fault, Layer, Result};

const WORKSPACES: &str = "terraform.tfstate.d/";

pub struct Files(PathBuf);

fn failed(path: &Path) -> impl Fn(io::Error) -> Fault {
    move |cause| {
        Layer::Config
            .fault(format!("{}: {cause}", path.display()), "Check its name and its permissions")
    }
}

fn found(file: &Path) -> Found {
    let name = file.display().to_string();
    Found { key: name.clone(), name, ..Found::default() }
}

impl Files {
    pub fn open(path: &Path) -> Result<Self> {
        path.canonicalize().or_else(|_| std::path::absolute(path)).map(Self).map_err(failed(path))
    }

    fn in_folder(&self, file: &Path) -> Found {
        let relative = file.strip_prefix(&self.0).unwrap_or(file).to_string_lossy();
        let in_workspace = relative
            .split_once(WORKSPACES)
            .and_then(|(root, rest)| Some((root, rest.strip_suffix("/terraform.tfstate")?)));
        let (stem, workspace) = match in_workspace {
            Some((root, workspace)) => (root.trim_end_matches('/').into(), Some(workspace.into())),
            None => (stem_of(&relative), None),
        };
        Found { stem, workspace, ..found(file) }
    }
}

/// `NAME.NUMBER.backup` in order, then `NAME.backup`, then the state.
fn history(file: &Path) -> io::Result<Vec<Revision>> {
    let (folder, name) =
        (file.parent().unwrap_or(file), file.file_name().unwrap_or_default().to_string_lossy());
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let order = match entry.file_name().to_string_lossy().strip_prefix(&*name) {
            Some("") => Some(u64::MAX),
            Some(".backup") => Some(u64::MAX - 1),
            rest => {
                rest.and_then(|rest| rest.strip_prefix('.')?.strip_suffix(".backup")?.parse().ok())
            }
        };
        files.extend(order.map(|order| (order, entry.path())));
    }
    files.sort();
    let revision = |(_, path): (u64, PathBuf)| {
        let micros =
            path.metadata()?.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros()
                as i64;
        let name = path.display().to_string();
        Ok(Revision {
            mark: Some(format!("{name}@{micros}")),
            time: Some(micros.into()),
            handle: name.clone(),
            name,
            ..Revision::default()
        })
    };
    files.into_iter().map(revision).collect()
}

#[async_trait(?Send)]
impl Source for Files {
    async fn states(&self) -> Result<Vec<Found>> {
        let mut states = Vec::new();
        if self.0.metadata().map_err(failed(&self.0))?.is_dir() {
            // The file of that name under `.terraform` holds a backend's settings.
            let is_own = |entry: &walkdir::DirEntry| {
                entry.depth() == 0
                    || ![".terraform", ".git", ".terragrunt-cache"]
                        .iter()
                        .any(|name| entry.file_name() == *name)
            };
            for entry in WalkDir::new(&self.0).sort_by_file_name().into_iter().filter_entry(is_own)
            {
                let file =
                    entry.map_err(|cause| failed(&self.0)(io::Error::other(cause)))?.into_path();
                if file.extension().is_some_and(|extension| extension == "tfstate")
                    && !file.is_dir()
                {
                    states.push(self.in_folder(&file));
                }
            }
        } else {
            states.push(found(&self.0));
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
        fs::read(&revision.handle)
            .map(|content| Some(content.into()))
            .map_err(failed(revision.handle.as_ref()))
    }

    /// It lasts until this process next closes the file, which is when it has been read.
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
        Ok(Lock::File(file))
    }

    async fn unlock(&self, _: &Found, _: Lock) -> Result<()> {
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
        let modified = UNIX_EPOCH + Duration::from_micros(time.micros().max(0) as u64);
        let written = write_private(&file, &content, IfExists::Replace);
        written.and_then(|()| File::open(&file)?.set_modified(modified)).map_err(failed(&file))
    }

    fn backend_block(&self, state: &Found) -> String {
        block("local", &[("path", json!(state.key))])
    }
}
