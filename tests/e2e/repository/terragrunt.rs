//! `examples/terragrunt`, on protected paths.

use serde_json::json;

use super::{Repository, example};
use crate::support::*;

with_tools!(two_dependent_units, what_a_unit_reads_runs_and_downloads_is_covered);

/// A repository with the example in it.
pub fn with_terragrunt(client: Client, team: &Team) -> Repository {
    let mut origin = Repository::with(client, &team.planner, &[]);
    let programs =
        [("STATEKEEP_TF", tool("terragrunt/bin/terragrunt")), ("TG_TF_PATH", client.program())];
    origin.root.variables.extend(programs.map(|(name, it)| (name, it.display().to_string())));
    origin.root.copy(&example("terragrunt"));
    origin.root.write(".gitignore", ".terragrunt-cache/\n");
    origin.commit();
    origin
}

fn two_dependent_units() {
    let team = Team::start(Db::Sqlite);
    let mut origin = with_terragrunt(Client::OpenTofu, &team);
    let program = tool("terragrunt/bin/terragrunt").display().to_string();
    // Left over from another job. Were it passed on, both units would use it.
    origin
        .root
        .variables
        .push(("TF_HTTP_ADDRESS", format!("{}/state/prod/wrong", team.server.url)));
    // A unit's var-file is not looked for in the units that it depends on.
    origin.root.write("live/app/prod.tfvars", "");
    origin.edit(".statekeep.hcl", "depends_on", "var_files = [\"prod.tfvars\"]\ndepends_on");
    origin.commit();
    let plan_network = "cd live/network && statekeep plan";
    let plan_app = "cd live/app && statekeep plan";
    let apply = |unit: &str| {
        origin.fresh().sh_as(&team.applier, &format!("cd live/{unit} && statekeep apply"))
    };

    origin.sh(plan_app).fails("the dependency network would give mock outputs");
    origin.approved(&team, plan_network);
    apply("network").ok();
    let id = origin.approved(&team, plan_app);
    assert_eq!(
        team.review(&id)["checkout"]["places"],
        json!(["live/app", "live/app/prod.tfvars", "live/root.hcl", "modules/app"])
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

fn what_a_unit_reads_runs_and_downloads_is_covered() {
    let team = Team::start(Db::Sqlite);
    let client = Client::OpenTofu;
    let code = "variable \"a\" {}\nvariable \"b\" {}\noutput \"o\" { value = [var.a, var.b] }";
    let module =
        Repository::with(client, &team.planner, &[("net/main.tf", code), ("bin/x", "true")]);
    let unit = format!(
        r#"include "root" {{ path = find_in_parent_folders("root.hcl") }}
           terraform {{
             source = "git::file://{}/net"
             extra_arguments "vars" {{
               commands           = ["plan"]
               required_var_files = ["${{get_repo_root()}}/common.tfvars"]
             }}
             before_hook "check" {{
               commands = ["apply"]
               execute  = ["sh", "${{get_repo_root()}}/check"]
             }}
           }}
           generate "settings" {{
             path      = "ansible.cfg"
             if_exists = "overwrite"
             contents  = get_repo_root()
           }}
           inputs = yamldecode(file(find_in_parent_folders("env.yaml")))"#,
        module.root.file("").display()
    );
    let origin = with_terragrunt(client, &team);
    origin.sh("rm -r live/app").ok();
    origin.root.write(".statekeep.hcl", "root \"live/network\" { path = \"prod/network\" }");
    for (name, text) in [
        ("live/network/terragrunt.hcl", &*unit),
        ("env.yaml", "a: 1\n"),
        ("common.tfvars", "b = 1\n"),
        ("check", "true\n"),
    ] {
        origin.root.write(name, text);
    }
    origin.commit();
    for (name, count) in [("README.md", 0), ("env.yaml", 1), ("common.tfvars", 1), ("check", 1)] {
        origin.sh(&format!("echo '# more' >> {name}")).ok();
        origin.commit();
        let planned = origin.sh("statekeep plan --changed-since HEAD~ --format json").ok().json();
        assert_eq!(planned["plans"].as_array().unwrap().len(), count, "{name}");
    }

    let id = origin.approved(&team, "cd live/network; statekeep plan");
    let apply = |first: &str| {
        origin
            .fresh()
            .sh_as(&team.applier, &format!("{first}; cd live/network; statekeep apply {id}"))
    };
    apply("echo false > check").fails("differs in check");
    module.root.write("bin/x", "false");
    module.commit();
    apply("true").fails("another download of the unit's source");
    module.sh("git reset --quiet --hard HEAD~").ok();
    apply("true").ok();
}
