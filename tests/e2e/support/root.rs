//! A Terraform root module, and a real client to run in it.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Caller, Finished, finish, isolated, tool, wait_for};

#[derive(Clone, Copy, PartialEq)]
pub enum Client {
    Terraform1_5,
    Terraform1_15,
    OpenTofu,
}

#[derive(Clone, Copy)]
pub enum Via {
    /// The stock client with `TF_HTTP_*` set by hand.
    Unwrapped,
    Run,
    /// The stock client, with a backend of the root's own.
    Own,
}

pub struct Root {
    folder: TempDir,
    pub client: Client,
    pub via: Via,
    pub caller: Caller,
    pub path: String,
    pub variables: Vec<(&'static str, String)>,
}

impl Client {
    pub fn program(self) -> PathBuf {
        tool(match self {
            Self::Terraform1_5 => "terraform-1.5/bin/terraform",
            Self::Terraform1_15 => "terraform-1.15/bin/terraform",
            Self::OpenTofu => "opentofu/bin/tofu",
        })
    }
}

impl Root {
    pub const PATH: &str = "prod/network";
    pub const BACKEND: &str = "terraform {\n  backend \"http\" {}\n}\n";
    pub const APPLY: &str = "apply -auto-approve";
    /// Creates `first`, then stays in the middle of `second` until [`Self::open_gate`].
    pub const GATED: &str = r#"
        resource "terraform_data" "first" {}
        resource "terraform_data" "second" {
          depends_on = [terraform_data.first]
          provisioner "local-exec" {
            command = "touch at-gate; for i in $(seq 900); do [ -e gate-open ] && break; sleep 0.1; done"
          }
        }
    "#;

    /// With no backend, and not initialised.
    pub fn bare(client: Client, via: Via, caller: &Caller, main: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = Self {
            folder,
            client,
            via,
            caller: caller.clone(),
            path: Self::PATH.into(),
            variables: Vec::new(),
        };
        let mirror = tool("providers/plugins");
        let settings = format!(
            "provider_installation {{\n filesystem_mirror {{ path = \"{}\" }}\n}}",
            mirror.display()
        );
        root.write("client.tfrc", &settings);
        root.write("main.tf", main);
        root
    }

    pub fn new(client: Client, via: Via, caller: &Caller, main: &str) -> Self {
        let root = Self::bare(client, via, caller, main);
        root.write("backend.tf", Self::BACKEND);
        root.tf("init").ok();
        root
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.file(name).parent().unwrap()).unwrap();
        std::fs::write(self.file(name), text).unwrap();
    }

    /// Copies in what `folder` holds.
    pub fn copy(&self, folder: &Path) {
        finish(Command::new("cp").arg("-R").arg(folder.join(".")).arg(self.file(""))).ok();
    }

    pub fn wait_at_gate(&self) {
        wait_for("the apply to reach its gate", || self.file("at-gate").exists());
    }

    pub fn open_gate(&self) {
        self.write("gate-open", "");
    }

    /// Makes `command` run here, with no way to a provider registry.
    pub fn inside(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).env("HOME", self.folder.path());
        command.env("TF_CLI_CONFIG_FILE", self.file("client.tfrc")).env("TF_CLI_ARGS", "-no-color");
        command.env("STATEKEEP_TF", self.client.program()).envs(self.variables.clone());
        command
    }

    /// The client alone, with no word of a server.
    pub fn local(&self, line: &str) -> Command {
        let mut command = self.inside(isolated(self.client.program()));
        command.args(shlex::split(line).unwrap());
        command
    }

    pub fn command(&self, line: &str) -> Command {
        let Self { caller, path, .. } = self;
        if let Via::Run = self.via {
            return self.inside(
                caller
                    .command(&format!("run {path} -- {} {line}", self.client.program().display())),
            );
        }
        let mut command = self.local(line);
        if let Via::Own = self.via {
            return command;
        }
        for name in ["TF_HTTP_ADDRESS", "TF_HTTP_LOCK_ADDRESS", "TF_HTTP_UNLOCK_ADDRESS"] {
            command.env(name, format!("{}/state/{path}", caller.url));
        }
        command.env("TF_HTTP_USERNAME", "anyone").env("TF_HTTP_PASSWORD", &caller.token);
        command
    }

    pub fn tf(&self, line: &str) -> Finished {
        finish(&mut self.command(line))
    }

    /// `statekeep`, run in this folder.
    pub fn cli(&self, line: &str) -> Finished {
        self.cli_as(&self.caller, line)
    }

    pub fn cli_as(&self, caller: &Caller, line: &str) -> Finished {
        finish(&mut self.inside(caller.command(line)))
    }

    #[track_caller]
    pub fn assert_clean_plan(&self) {
        self.tf("plan -detailed-exitcode").ok().says("No changes");
    }

    pub fn addresses(&self) -> Vec<String> {
        self.tf("state list").ok().stdout.lines().map(String::from).collect()
    }
}
