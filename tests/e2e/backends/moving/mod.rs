//! `import` and `export`.

mod azure;
mod files;
mod mocked;
mod pg;
mod s3;

use serde_json::Value;

use super::Variables;
use crate::support::*;

/// It names something after its workspace, as the guide warns.
const TRAPPED: &str = "variable \"round\" { default = \"3\" }\nresource \"terraform_data\" \"a\" {\ninput = var.round\ntriggers_replace = \"app-${terraform.workspace}\"\n}\n";

fn run(admin: &Caller, variables: &Variables, line: &str) -> Finished {
    finish(admin.command(line).envs(variables.clone()))
}

/// A root on a stock backend, with three versions in each of `default` and `blue`.
fn applied(client: Client, variables: &Variables, backend: &str) -> Root {
    let mut root = Root::bare(client, Via::Own, &Caller::new("", ""), TRAPPED);
    root.variables = variables.clone();
    root.write("backend.tf", backend);
    root.tf("init").ok();
    for workspace in ["select default", "new blue"] {
        root.tf(&format!("workspace {workspace}")).ok();
        for round in 1..=3 {
            root.tf(&format!("{} -var round={round}", Root::APPLY)).ok();
        }
    }
    root
}

/// The same code with the trap taken out.
fn code_for(workspace: &str) -> String {
    TRAPPED.replace("${terraform.workspace}", workspace)
}

#[track_caller]
fn assert_clean_here(client: Client, admin: &Caller, path: &str, workspace: &str) {
    let mut root = Root::bare(client, Via::Run, admin, &code_for(workspace));
    root.write("backend.tf", Root::BACKEND);
    root.path = path.into();
    root.tf("init").ok();
    root.assert_clean_plan();
}

#[track_caller]
fn assert_clean_there(client: Client, variables: &Variables, backend: &str, workspace: &str) {
    let mut root = Root::bare(client, Via::Own, &Caller::new("", ""), &code_for(workspace));
    root.variables = variables.clone();
    root.write("backend.tf", backend);
    root.tf("init").ok();
    root.assert_clean_plan();
}

fn version(admin: &Caller, path: &str, number: usize) -> String {
    admin
        .send("GET", &format!("/api/v1/states/content?path={path}&version={number}"), "")
        .is(200)
        .body
}

/// Runs the commands that an import has ended with.
fn retire(report: &Value, variables: &Variables) {
    let folder = tempfile::tempdir().unwrap();
    let lines = report["retire"].as_array().unwrap();
    let script = lines.iter().map(text).collect::<Vec<_>>().join("\n");
    let tools =
        [tool("aws-cli/bin"), tool("postgresql/bin")].map(|folder| folder.display().to_string());
    let path = format!("{}:{}", tools.join(":"), std::env::var("PATH").unwrap());
    finish(
        isolated("sh")
            .args(["-ec", &script])
            .envs(variables.iter().filter(|(name, _)| *name != "AWS_REGION").cloned())
            .env("PATH", path)
            .current_dir(&folder),
    )
    .ok();
}
