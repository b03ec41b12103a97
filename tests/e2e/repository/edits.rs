//! `state edit`.

use serde_json::json;

use crate::support::*;

const PATH: &str = Root::PATH;

with_each_client!(
    an_edit_does_what_the_clients_own_command_does,
    an_eviction_is_approved_as_an_edit
);
on_both_databases!(with_tools: an_edit_needs_its_approval_and_uses_it_once);

fn an_edit_does_what_the_clients_own_command_does(client: Client) {
    let team = Team::start(Db::Sqlite);
    let main = "resource \"random_pet\" \"web\" { count = 3 }\nmodule \"m\" {\n source = \"./m\"\n for_each = toset([\"a\", \"b\"])\n}";
    let mut root = team.root(client, main);
    root.write("m/main.tf", "resource \"terraform_data\" \"inner\" { input = 0.1 }");
    root.tf("init").ok();
    team.change(&root);
    team.admin.write("dev/twin", &team.admin.read(PATH).body).is(200);
    (root.caller, root.path) = (team.admin.clone(), "dev/twin".into());
    let resources = |path| {
        let mut all = team.admin.read(path).json()["resources"].as_array().unwrap().clone();
        all.sort_by_key(|it| format!("{}{}", it["module"], it["name"]));
        all
    };
    for line in [
        "rm random_pet.web[1]",
        "mv random_pet.web[2] random_pet.single",
        "mv random_pet.web module.new.random_pet.web",
        r#"mv 'module.m["a"]' module.first"#,
        "rm module.m",
        "replace-provider hashicorp/random example.com/acme/random",
    ] {
        let id = text(&team.planner.json(&format!("state edit {PATH} {line}"))["id"]);
        team.approver.cli(&format!("approve {id}")).ok();
        team.applier.cli(&format!("apply {id}")).ok();
        root.tf(&format!("state {}", line.replace("provider ", "provider -auto-approve "))).ok();
        assert_eq!(resources(PATH), resources("dev/twin"), "{line}");
    }
    root.path = PATH.into();
    assert_eq!(root.addresses().len(), 3);
}

fn an_edit_needs_its_approval_and_uses_it_once(db: Db) {
    let team = Team::with_rules(db, "providers = [\"hashicorp/*\"]");
    let root = team.root(
        Client::OpenTofu,
        "resource \"random_password\" \"db\" {\n count = 2\n length = 20\n}",
    );
    root.tf("init").ok();
    team.change(&root);
    let stored = team.admin.read(PATH).json();
    let secret = text(&stored["resources"][0]["instances"][0]["attributes"]["result"]);
    let edit = |line: &str| team.planner.cli(&format!("state edit {PATH} {line} --format json"));
    edit("rm random_password.absent").fails("has nothing at random_password.absent");
    edit("replace-provider hashicorp/random evil/random").fails("is not on this path's allow-list");
    team.planner.cli("state edit prod/absent rm a.b").fails("prod/absent");

    let [id, other] = ["rm random_password.db[0]", "mv random_password.db random_password.main"]
        .map(|line| text(&edit(line).ok().json()["id"]));
    assert_free_of(
        &team
            .approver
            .cli(&format!("review {id}"))
            .ok()
            .says("forget random_password.db[0]")
            .stdout,
        &[secret],
    );
    let apply = format!("apply {id}");
    team.applier.cli(&apply).fails("is not approved");
    team.approver.cli(&format!("approve {id} {other}")).ok();
    team.redeem(&id, json!({})).is(409).says("is a state edit");
    team.planner.lock(PATH, "reading", PLAN).is(200);
    let mut waiting = Running::start(&mut team.applier.command(&format!("{apply} --wait")));
    waiting.wait_until_it_says("Waiting");
    team.planner.unlock(PATH, "reading").is(200);
    waiting.finish().ok().says("complete");
    team.applier.cli(&apply).fails("was applied already");
    team.applier.cli(&format!("apply {other}")).fails("is stale");
    assert_eq!(root.addresses(), ["random_password.db[1]"]);
    assert_eq!(team.status()["serial"], stored["serial"].as_i64().unwrap() + 1);
    team.admin
        .cli(&format!("runs show {}", text(&team.status()["last_run"]["id"])))
        .ok()
        .says("by approver");
}

fn an_eviction_is_approved_as_an_edit(client: Client) {
    let team = Team::start(Db::Sqlite);
    let root = team.root(client, "resource \"random_password\" \"db\" {\n  length = 24\n}\nresource \"random_pet\" \"a\" {}\n");
    root.tf("init").ok();
    team.change(&root);
    let id = text(
        &root.cli(&format!("secrets evict {PATH} --yes --format json")).ok().json()["plan_id"],
    );
    assert_eq!(root.addresses().len(), 2);
    team.approver.cli(&format!("approve {id}")).ok();
    team.applier.cli(&format!("apply {id}")).ok();
    assert_eq!(root.addresses(), ["random_pet.a"]);
    root.cli(&format!("plan {PATH}")).fails("Secrets are being evicted");
    root.cli(&format!("secrets evict {PATH} --finish")).ok();
    root.cli(&format!("plan {PATH}")).ok().says("The plan is empty");
}
