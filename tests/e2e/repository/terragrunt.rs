//! `examples/terragrunt`, on protected paths.

use serde_json::json;

use super::{Repository, example};
use crate::support::*;

with_each_client!(two_dependent_units);

fn two_dependent_units(client: Client) {
    let team = Team::start(Db::Sqlite);
    let mut origin = Repository::with(client, &team.planner, &[]);
    let program = tool("terragrunt/bin/terragrunt").display().to_string();
    origin.root.variables.extend([
        ("STATEKEEP_TF", program.clone()),
        ("TG_TF_PATH", client.program().display().to_string()),
    ]);
    // Left over from another job. Were it passed on, both units would use it.
    origin
        .root
        .variables
        .push(("TF_HTTP_ADDRESS", format!("{}/state/prod/wrong", team.server.url)));
    origin.root.copy(&example("terragrunt"));
    origin.root.write(".gitignore", ".terragrunt-cache/\n");
    origin.commit();
    let (plan_network, plan_app) =
        ("cd live/network && statekeep plan", "cd live/app && statekeep plan");
    let apply = |unit: &str| {
        origin.fresh().sh_as(&team.applier, &format!("cd live/{unit} && statekeep apply"))
    };

    origin.sh(plan_app).fails("the dependency network would give mock outputs");
    origin.approved(&team, plan_network);
    apply("network").ok();
    let id = origin.approved(&team, plan_app);
    assert_eq!(
        team.review(&id)["checkout"]["places"],
        json!(["live/app", "live/root.hcl", "modules/app"])
    );
    apply("app").ok();
    let vpc = text(&team.admin.read("prod/network").json()["outputs"]["vpc_id"]["value"]);
    team.admin.read("prod/app").says(&vpc);

    origin.edit("modules/app/main.tf", "= var.vpc_id", "= [var.vpc_id]");
    let planned = origin.sh("statekeep plan --changed-since main --format json").ok().json();
    assert_eq!(each(&planned["plans"], "path"), json!(["prod/app"]));
    origin.edit("live/network/terragrunt.hcl", "10.0.", "10.1.");
    origin.commit();
    origin.approved(&team, plan_network);
    apply("network").ok();
    apply("app").fails("an output that it read from prod/network has changed");

    origin
        .sh(&format!("cd live && statekeep run -- {program} run --all plan"))
        .ok()
        .says("1 to change");
    origin
        .sh_as(
            &team.admin,
            &format!("cd live/app && statekeep run -- {program} apply -auto-approve"),
        )
        .fails("is protected");
    origin.edit("live/root.hcl", "${path_relative_to_include()}", "network");
    origin.sh(plan_app).fails("this unit does not keep its state at prod/app");
    assert_eq!(
        each(&team.admin.json("state list")["states"], "path"),
        json!(["prod/app", "prod/network"])
    );
}
