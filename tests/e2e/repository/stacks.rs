//! Stacks that read each other's outputs.

use serde_json::{Value, json};

use super::Repository;
use crate::support::*;

on_both_databases!(with_tools: a_plan_is_stale_once_an_output_that_it_read_has_changed);
with_tools!(apply_plans_again_what_an_upstream_has_made_stale, a_wrong_project_file_is_named);

const PROJECT: &str = r#"
    root "app" {
      path       = "prod/app"
      depends_on = ["network"]
    }
    root "network" { path = "prod/network" }
    root "dns" { path = "prod/dns" }"#;
const NETWORK: &str = r#"
    resource "terraform_data" "vpc" { triggers_replace = "first" }
    output "vpc_id" { value = terraform_data.vpc.id }
    output "owner" { value = "platform" }"#;

fn repository(client: Client, team: &Team) -> Repository {
    let app = format!(
        r#"data "terraform_remote_state" "net" {{
             backend = "http"
             config  = {{ address = "{}/outputs/prod/network" }}
           }}
           resource "terraform_data" "server" {{ input = [data.terraform_remote_state.net.outputs.vpc_id, "small"] }}"#,
        team.server.url
    );
    let [app, network, dns] = [&*app, NETWORK, "resource \"terraform_data\" \"zone\" {}"]
        .map(|code| Root::BACKEND.to_owned() + code);
    let files = [
        (".statekeep.hcl", PROJECT),
        ("app/main.tf", &app),
        ("network/main.tf", &network),
        ("dns/main.tf", &dns),
    ];
    Repository::with(client, &team.planner, &files)
}

fn change(team: &Team, repository: &Repository, root: &str) -> String {
    let id = repository.approved(team, &format!("cd {root} && statekeep plan"));
    repository.sh_as(&team.applier, &format!("cd {root} && statekeep apply")).ok();
    id
}

fn a_plan_is_stale_once_an_output_that_it_read_has_changed(db: Db) {
    let team = Team::start(db);
    let origin = repository(Client::OpenTofu, &team);
    change(&team, &origin, "network");
    let id = origin.approved(&team, "cd app && statekeep plan");
    assert_eq!(
        team.review(&id)["upstreams"],
        json!([{"path": "prod/network", "outputs": ["vpc_id"]}])
    );
    origin.sh("cd app && statekeep run -- tofu plan -out ../saved").ok();
    let upload = |caller: &Caller| {
        let notes = statekeep_formats::plan::notes::Notes {
            server: Some(caller.url.clone()),
            ..Default::default()
        };
        let file = notes.add_to(std::fs::read(origin.root.file("saved")).unwrap()).unwrap();
        Reply::to(caller.request("POST", "/api/v1/plans?path=prod/app&client=opentofu").body(file))
    };
    let narrow = team.server.token("narrow", "plan:prod/app");
    origin.sh_as(&narrow, "cd app && statekeep plan").fails("on prod/network");
    upload(&narrow).is(403).says("the outputs of prod/network");

    origin.edit("network/main.tf", "platform", "core");
    assert_eq!(team.review(&change(&team, &origin, "network"))["readers"], json!([]));
    let early = team.credential(&id);

    origin.edit("network/main.tf", "first", "second");
    let upstream = change(&team, &origin, "network");
    early
        .lock("prod/app", "id", APPLY)
        .is(423)
        .says("an output that it read from prod/network has changed");
    origin
        .sh_as(&team.applier, "cd app && statekeep apply")
        .fails("an output that it read from prod/network has changed");
    upload(&team.planner).is(409).says("read from prod/network are not the current ones");
    assert_eq!(
        team.review(&upstream)["readers"],
        json!([{"path": "prod/app", "outputs": ["vpc_id"]}])
    );
    team.admin.read("prod/app").is(404);
}

fn outcomes(report: Value) -> String {
    let line = |root: &Value| {
        format!("{} {}", text(&root["path"]), text(&root["outcome"])).replace("prod/", "")
    };
    report["roots"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(", ")
}

fn apply_plans_again_what_an_upstream_has_made_stale() {
    let team = Team::start(Db::Sqlite);
    let origin = repository(Client::OpenTofu, &team);
    let deployer = team.server.token("deployer", "plan:** apply:**");
    let apply = |code| {
        outcomes(origin.sh_as(&deployer, "statekeep apply --all --format json").exits(code).json())
    };
    let approve_all = || {
        origin
            .sh_as(
                &team.approver,
                "statekeep review --format json | jq -r .plans[].id | xargs statekeep approve",
            )
            .ok()
    };
    origin
        .sh("statekeep plan --all --format markdown")
        .ok()
        .says("`prod/app`: **deferred**")
        .says("Next: `statekeep approve");
    assert_eq!(apply(1), "network waiting, app blocked, dns waiting");
    approve_all();
    assert_eq!(apply(1), "network applied, app waiting, dns applied");
    approve_all();
    assert_eq!(apply(0), "network unchanged, app applied, dns unchanged");

    origin.edit("network/main.tf", "first", "second");
    origin.edit("app/main.tf", "small", "large");
    let planned = origin.sh("statekeep plan --changed-since main --format json").ok().json();
    assert_eq!(each(&planned["plans"], "path"), json!(["prod/network", "prod/app"]));
    approve_all();
    assert_eq!(apply(1), "network applied, app waiting, dns unchanged");
    approve_all();
    assert_eq!(apply(0), "network unchanged, app applied, dns unchanged");
    origin.sh("statekeep drift --all").ok();

    // An upstream that was applied by itself leaves its reader behind too.
    origin.edit("network/main.tf", "second", "third");
    change(&team, &origin, "network");
    origin.sh("statekeep drift --all").exits(2).says("prod/app: an apply would make changes");
    assert_eq!(apply(1), "network unchanged, app waiting, dns unchanged");

    origin.edit(
        "network/main.tf",
        "triggers_replace = \"third\"",
        "\ntriggers_replace = 4\nprovisioner \"local-exec\" { command = \"false\" }\n",
    );
    origin.sh("statekeep plan --all").ok();
    approve_all();
    assert_eq!(apply(1), "network failed, app blocked, dns blocked");
}

fn a_wrong_project_file_is_named() {
    let team = Team::start(Db::Sqlite);
    let origin = repository(Client::OpenTofu, &team);
    origin.sh("statekeep plan --changed-since absent").fails("cannot compare with absent");
    origin.sh("statekeep plan --all --env absent").fails("no root has an environment absent");
    origin.sh("statekeep plan --changed-since main").ok().says("there is no plan");
    let in_prod = "environment \"prod\" { path = \"prod/dns\" }";
    let project = PROJECT.replace("path = \"prod/dns\"", &format!("\n{in_prod}\n"));
    origin.root.write(".statekeep.hcl", &project);
    origin.sh("statekeep plan --all --env prod").ok().says("prod/network has no environment");
    for (network, cause) in [
        (
            "root \"network\" {\n path = \"prod/network\"\n depends_on = [\"app\"]\n}",
            "depend on each other: app -> network -> app",
        ),
        ("root \"./dns/\" { path = \"prod/x\" }", "the root dns is named twice"),
        ("", "there is no root network"),
    ] {
        origin.root.write(
            ".statekeep.hcl",
            &PROJECT.replace("root \"network\" { path = \"prod/network\" }", network),
        );
        origin.sh("statekeep plan --all").fails(cause);
    }
}
