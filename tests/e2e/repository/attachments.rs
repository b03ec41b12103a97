//! Generated files.

use serde_json::json;

use super::{Repository, with_attachment};
use crate::support::*;

with_tools!(a_generated_file_travels_with_its_plan, what_cannot_travel_is_named);

const PLAN_APP: &str = "cd app && statekeep plan prod/network";

fn a_generated_file_travels_with_its_plan() {
    let team = Team::start(Db::Sqlite);
    let code = r#"
        data "archive_file" "code" {
          type        = "zip"
          source_file = "main.tf"
          output_path = "../build/code.zip"
        }
        resource "terraform_data" "a" {
          provisioner "local-exec" { command = "echo '${data.archive_file.code.output_sha256}  ../build/code.zip' | sha256sum -c && ./tool.sh" }
        }"#;
    let origin = Repository::with(
        Client::OpenTofu,
        &team.planner,
        &[("app/main.tf", &(Root::BACKEND.to_owned() + code))],
    );
    origin
        .sh(&format!("{} -chdir=app init -backend=false", Client::OpenTofu.program().display()))
        .ok();
    origin.commit();
    origin
        .sh(&format!("{PLAN_APP} 2> plan.log; cat plan.log"))
        .ok()
        .says("planning wrote 1 file that no attachment covers")
        .says("../build/code.zip");

    origin.sh("echo true > app/tool.sh; chmod +x app/tool.sh").ok();
    origin.sh(&format!("{PLAN_APP} --attach '*.sh'")).fails("tool.sh is no archive");
    origin
        .root
        .write(".statekeep.hcl", "root \"app\" {\npath = \"prod/network\"\nattach = [\"*.sh\"]\n}");
    origin.sh("git add .statekeep.hcl && git commit --quiet --message attach").ok();
    let planned =
        origin.sh(&format!("{PLAN_APP} --attach ../build --attach main.tf --format json")).ok();
    assert!(!planned.stderr.contains("warning: planning wrote"));
    assert_eq!(
        each(&planned.json()["attachments"], "name"),
        json!(["tool.sh", "../build/code.zip"])
    );
    team.approver.cli(&format!("approve {}", text(&planned.json()["id"]))).ok();

    let runner = origin.fresh();
    let apply = "cd app && statekeep apply --path prod/network";
    runner.sh("mkdir elsewhere; ln -s elsewhere build").ok();
    runner.sh_as(&team.applier, apply).fails("../build/code.zip is a link, or lies behind one");
    runner.sh("rm build; mkdir build; echo rebuilt > build/code.zip").ok();
    runner.sh_as(&team.applier, apply).ok();
    // No later root's apply finds what this one has brought.
    runner.sh("test ! -e app/tool.sh && test $(ls -A build) = code.zip && grep rebuilt build/code.zip").ok();
}

fn what_cannot_travel_is_named() {
    let team = Team::of(Server::with_config(
        Db::Sqlite,
        &format!("max_state_size = \"1MB\"\n{}", Team::config("")),
    ));
    let origin = Repository::with(
        Client::OpenTofu,
        &team.planner,
        &[("app/main.tf", Root::BACKEND), ("notes.zip", "true")],
    );
    let outside = tempfile::NamedTempFile::new().unwrap();
    origin.sh("cd app; ln -s main.tf link.zip; truncate -s 101MB huge.zip; truncate -s 2MB large.zip; mkfifo pipe").ok();
    for (glob, cause) in [
        ("link.zip", "the attachment link.zip is a link"),
        ("huge.zip", "the attachment huge.zip is too large"),
        ("large.zip", "too large with the attachment large.zip"),
        ("pipe", "pipe is not a plain file"),
        (outside.path().to_str().unwrap(), "is outside the checkout"),
        ("../.git/config", "../.git/config is outside the checkout"),
        ("absent/*", "--attach absent/* matches no file"),
    ] {
        origin.sh(&format!("{PLAN_APP} --attach '{glob}'")).fails(cause);
    }

    // A planner that skips those checks meets them at the apply.
    origin.sh("cd app; rm link.zip huge.zip large.zip pipe").ok();
    let honest = origin.approved(&team, PLAN_APP);
    for (name, cause) in [
        ("../../escaped", "outside the checkout"),
        ("../.git/hooks/x", "outside the checkout"),
        ("../notes.zip", "which Git tracks"),
    ] {
        let file = with_attachment(&team.download(&honest), name, "false");
        let id = text(&team.upload(&file).is(200).json()["id"]);
        team.approver.cli(&format!("approve {id}")).ok();
        origin.sh_as(&team.applier, &format!("cd app; statekeep apply {id}")).fails(cause);
        assert_eq!(team.review(&id)["status"], "approved");
    }
}
