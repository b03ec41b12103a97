//! Changes in a Git repository: several stacks, two runners, and a merge in between.

mod attachments;
mod changed;
mod edits;
mod gate;
mod rules;
mod stacks;
mod terragrunt;
mod trees;
mod week;

use std::path::{Path, PathBuf};

use statekeep_formats::plan::notes::{Attachment, Notes};

use crate::support::*;

fn example(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name)
}

fn with_attachment(plan: &[u8], name: &str, content: &str) -> Vec<u8> {
    let attachment = Attachment { name: name.into(), executable: false, content: content.into() };
    with_notes(plan, |notes| notes.attachments.push(attachment))
}

/// As a planner's own program could make it, from a plan with no attachment.
fn with_notes(plan: &[u8], edit: impl FnOnce(&mut Notes)) -> Vec<u8> {
    let mut notes = Notes::read(plan).unwrap();
    edit(&mut notes);
    let mut old = zip::ZipArchive::new(std::io::Cursor::new(plan)).unwrap();
    let mut new = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for index in 0..old.len() - 1 {
        new.raw_copy_file(old.by_index(index).unwrap()).unwrap();
    }
    notes.add_to(new.finish().unwrap().into_inner()).unwrap()
}

/// A checkout, at whose top `root` stands.
struct Repository {
    root: Root,
}

impl Repository {
    fn empty(client: Client, caller: &Caller) -> Self {
        let mut root = Root::bare(client, Via::Run, caller, "");
        std::fs::remove_file(root.file("main.tf")).unwrap();
        let identity =
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        root.variables.extend(identity.map(|name| (name, "test".into())));
        let folders = [
            Path::new(env!("CARGO_BIN_EXE_statekeep")),
            &client.program(),
            &tool("pipelines/bin/jq"),
        ]
        .map(|program| program.parent().unwrap().display().to_string());
        root.variables
            .push(("PATH", format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap())));
        let repository = Self { root };
        repository
            .sh("git init --quiet --initial-branch main && echo client.tfrc > .git/info/exclude")
            .ok();
        repository
    }

    fn with(client: Client, caller: &Caller, files: &[(&str, &str)]) -> Self {
        let repository = Self::empty(client, caller);
        files.iter().for_each(|(name, text)| repository.root.write(name, text));
        repository.root.write(".gitignore", ".terraform/\n");
        repository.commit();
        repository
    }

    fn command(&self, caller: &Caller, script: &str) -> std::process::Command {
        let mut command = self.root.inside(isolated("bash"));
        command.env("STATEKEEP_URL", &caller.url).env("STATEKEEP_TOKEN", &caller.token);
        command.args(["-eo", "pipefail", "-c", script]);
        command
    }

    fn sh_as(&self, caller: &Caller, script: &str) -> Finished {
        finish(&mut self.command(caller, script))
    }

    fn sh(&self, script: &str) -> Finished {
        self.sh_as(&self.root.caller, script)
    }

    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.root.file(name)).unwrap();
        assert_has(&text, old);
        self.root.write(name, &text.replace(old, new));
    }

    fn commit(&self) {
        self.sh("git add --all && git commit --quiet --allow-empty --message change").ok();
    }

    /// Another runner's checkout of the current commit.
    fn fresh(&self) -> Self {
        let mut clone = Self::empty(self.root.client, &self.root.caller);
        clone.root.variables = self.root.variables.clone();
        let origin = self.root.file("").display().to_string();
        clone.sh(&format!("git remote add origin {origin} && git fetch --quiet origin && git checkout --quiet --detach $(git -C {origin} rev-parse HEAD)")).ok();
        clone
    }

    /// Runs `script`, which must print a plan as JSON, and has that approved.
    #[track_caller]
    fn approved(&self, team: &Team, script: &str) -> String {
        let id = text(&self.sh(&format!("{script} --format json")).ok().json()["id"]);
        team.approver.cli(&format!("approve {id}")).ok();
        id
    }
}
