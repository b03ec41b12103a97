//! What runs is what was reviewed.

use serde_json::json;

use super::Repository;
use crate::support::*;

with_tools!(
    another_tree_is_refused_and_costs_no_approval,
    each_checkout_finds_its_own_plan,
    var_files_and_watched_files_are_part_of_the_tree,
    code_that_git_ignores_does_not_ride_along
);

const PLAN_APP: &str = "cd app && statekeep plan prod/app";
const APPLY_APP: &str = "cd app && statekeep apply --path prod/app";

fn repository(client: Client, team: &Team) -> Repository {
    let module = "resource \"terraform_data\" \"a\" {\n provisioner \"local-exec\" { command = \"sh ${path.module}/run.sh\" }\n}";
    let main = format!("{}module \"m\" {{ source = \"../module\" }}", Root::BACKEND);
    let files = [
        ("app/main.tf", &*main),
        ("module/main.tf", module),
        ("scripts/real.sh", "echo reviewed > ../ran"),
        ("other/main.tf", ""),
    ];
    let repository = Repository::with(client, &team.planner, &files);
    repository.sh("ln -s ../scripts/real.sh module/run.sh").ok();
    repository.commit();
    repository
}

fn another_tree_is_refused_and_costs_no_approval() {
    let team = Team::start(Db::Sqlite);
    let origin = repository(Client::OpenTofu, &team);
    let id = origin.approved(&team, PLAN_APP);
    assert_eq!(team.review(&id)["checkout"]["places"], json!(["app", "module", "scripts/real.sh"]));
    team.approver.cli(&format!("review {id}")).ok().says("of app, at commit").says("clean");

    for (change, cause) in [
        ("echo 'echo other > ../ran' > scripts/real.sh", "differs in scripts/real.sh"),
        (
            "echo 'echo other > ../ran' > scripts/real.sh; git commit --quiet --all --message x",
            "differs in scripts/real.sh",
        ),
        ("ln -sf ../other/main.tf module/run.sh", "differs in module/run.sh"),
        ("touch app/override.tf", "differs in app/override.tf"),
        ("rm -rf .git", "in no Git checkout"),
    ] {
        let runner = origin.fresh();
        runner.sh(change).ok();
        for apply in [APPLY_APP, &format!("cd app && statekeep apply {id}")] {
            runner.sh_as(&team.applier, apply).fails(cause);
        }
        assert!(!runner.root.file("ran").exists());
    }

    origin.root.write("other/main.tf", "# merged in between");
    origin.commit();
    let runner = origin.fresh();
    runner.sh_as(&team.applier, &format!("{APPLY_APP} > apply.log")).ok();
    assert_eq!(std::fs::read_to_string(runner.root.file("ran")).unwrap(), "reviewed\n");
    runner.sh_as(&team.applier, APPLY_APP).fails("was applied already");
}

fn each_checkout_finds_its_own_plan() {
    let team = Team::start(Db::Sqlite);
    let origin = repository(Client::OpenTofu, &team);
    origin.sh_as(&team.applier, APPLY_APP).fails("has no plan that was made from this checkout");
    let before = origin.fresh();
    let clean = origin.approved(&team, PLAN_APP);
    origin.root.write("scripts/real.sh", "echo newer > ../ran");
    let dirty = origin.approved(&team, PLAN_APP);
    team.approver.cli(&format!("review {dirty} --format markdown")).ok().says("from a dirty tree");
    assert_eq!(team.review(&dirty)["same_as"], json!(null));
    assert_eq!(
        before.sh_as(&team.applier, &format!("{APPLY_APP} --format json")).ok().json()["plan_id"],
        clean
    );

    // Once it is committed, a dirty tree is that commit's.
    let dirty = origin.approved(&team, PLAN_APP);
    origin.commit();
    assert_eq!(
        origin.fresh().sh_as(&team.applier, &format!("{APPLY_APP} --format json")).ok().json()["plan_id"],
        dirty
    );
}

fn var_files_and_watched_files_are_part_of_the_tree() {
    let team = Team::start(Db::Sqlite);
    let project = "root \"app\" {\n path = \"prod/app\"\n var_files = [\"../prod.tfvars\"]\n watch = [\"../scripts/*.sh\"]\n}";
    let main = format!(
        "{}variable \"size\" {{}}\noutput \"size\" {{ value = var.size }}\n",
        Root::BACKEND
    );
    let files = [
        (".statekeep.hcl", project),
        ("app/main.tf", &main),
        ("prod.tfvars", "size = 1"),
        ("scripts/a.sh", ""),
    ];
    let origin = Repository::with(Client::OpenTofu, &team.planner, &files);
    origin.approved(&team, PLAN_APP);
    for (name, text) in [("prod.tfvars", "size = 2"), ("scripts/b.sh", "")] {
        let runner = origin.fresh();
        runner.root.write(name, text);
        runner.sh_as(&team.applier, APPLY_APP).fails(&format!("differs in {name}"));
    }
    let on_windows = origin.fresh();
    on_windows.sh("git config core.autocrlf true; rm app/main.tf; git checkout --quiet app").ok();
    on_windows.sh_as(&team.applier, APPLY_APP).ok();
    origin.edit(".statekeep.hcl", "scripts", "typo");
    origin.sh(PLAN_APP).fails("`watch` has ../typo/*.sh, which matches nothing");
}

fn code_that_git_ignores_does_not_ride_along() {
    let team = Team::start(Db::Sqlite);
    let origin = repository(Client::OpenTofu, &team);
    origin.sh("echo hidden.tf >> .git/info/exclude; echo 'resource \"terraform_data\" \"x\" {}' > module/hidden.tf").ok();
    origin.approved(&team, PLAN_APP);
    origin
        .fresh()
        .sh_as(&team.applier, APPLY_APP)
        .fails("another ../module/hidden.tf than this checkout has");
}
