//! State files that a run leaves on disk, each with all the state's secrets in clear.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use statekeep_api::{StatePath, Status};
use statekeep_check::backend::Backend;

use super::invocation::Invocation;
use crate::host::Runner;

const ERRORED: &str = "errored.tfstate";

pub struct Leftovers<'a> {
    folder: &'a Path,
    start_folder: &'a Path,
    started: SystemTime,
    version_before: Option<i64>,
    backend_before: Option<Backend>,
}

impl<'a> Leftovers<'a> {
    pub fn before(invocation: &'a Invocation, version_before: Option<i64>) -> Self {
        let backend_before = invocation.initialised_backend();
        Self {
            folder: &invocation.folder,
            start_folder: &invocation.start_folder,
            started: SystemTime::now(),
            version_before,
            backend_before,
        }
    }

    pub fn report(&self, runner: &Runner, path: &StatePath, status: Option<&Status>) {
        let errored = self.folder.join(ERRORED);
        if errored.exists() {
            let file = errored.strip_prefix(self.start_folder).unwrap_or(&errored).display();
            let is_new = errored
                .metadata()
                .and_then(|found| found.modified())
                .is_ok_and(|time| time >= self.started);
            runner.say(match is_new {
                true => format!(
                    "{file} holds the state that the client could not save. Unless it is accepted from quarantine, store it with `statekeep recover {path} {file}`."
                ),
                false => format!(
                    "{file} is left from an earlier run. Once it is recovered, delete it: it holds secrets."
                ),
            });
        }
        let migrated = status.and_then(|status| status.head.as_ref()).is_some_and(|head| {
            Some(head.version) != self.version_before
                && head.operation.as_deref() == Some("migration destination state")
        });
        if !migrated {
            return;
        }
        runner.say(format!("The state has moved to {path}."));
        if let Some(old) = self.backend_before.as_ref().filter(|old| old.kind != "local") {
            runner.say(format!(
                "The `{}` backend still has its copy, secrets included; remove it once a plan is clean.",
                old.kind
            ));
        }
        let files: String =
            self.state_files().iter().map(|file| format!("\n  {}", file.display())).collect();
        if !files.is_empty() {
            runner.say(format!(
                "These files still hold it, secrets included; delete them once a plan is clean:{files}"
            ));
        }
    }

    fn state_files(&self) -> Vec<PathBuf> {
        let mut files: Vec<_> =
            workspace_folders(self.folder).iter().flat_map(|folder| entries(folder)).collect();
        files.retain(|file| {
            file.file_name().is_some_and(|name| name.to_string_lossy().contains(".tfstate"))
        });
        let local = self.backend_before.as_ref().filter(|old| old.kind == "local");
        if let Some(custom) = local.and_then(|old| old.get("path")) {
            files.extend(
                [custom.into(), format!("{custom}.backup")].map(|name| self.folder.join(name)),
            );
        }
        files.retain(|file| has_content(file));
        files.sort();
        files.dedup();
        files
    }
}

/// The current state of each local workspace.
pub fn local_states(root: &Path) -> Vec<PathBuf> {
    let files = workspace_folders(root).into_iter().map(|folder| folder.join("terraform.tfstate"));
    files.filter(|file| has_content(file)).collect()
}

fn workspace_folders(root: &Path) -> Vec<PathBuf> {
    [root.into()].into_iter().chain(entries(&root.join("terraform.tfstate.d"))).collect()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn has_content(file: &Path) -> bool {
    file.metadata().is_ok_and(|found| found.is_file() && found.len() > 0)
}
