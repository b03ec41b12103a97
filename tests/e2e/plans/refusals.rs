//! Every other way to change a protected path ends before anything has changed.

use serde_json::json;

use super::holding;
use crate::support::*;

const PATH: &str = Root::PATH;

with_each_client!(stock_commands_are_told_what_to_do);
on_both_databases!(with_tools:
    an_approval_is_for_one_apply_of_one_plan,
    of_two_appliers_one_runs,
);
with_tools!(only_locked_and_allowed_providers_run);

/// Its apply adds a line to `applied`.
fn marking(name: &str) -> String {
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n provisioner \"local-exec\" {{ command = \"echo {name} >> applied\" }}\n}}\n"
    )
}

fn stock_commands_are_told_what_to_do(client: Client) {
    let team = Team::start(Db::Sqlite);
    let mut root = team.root(client, &holding("one"));
    team.change(&root);
    let stored = team.admin.read(PATH).body;
    root.write("main.tf", &(holding("one") + &marking("b")));
    root.write("pushed.json", &stored.replace("\"one\"", "\"two\""));
    let advice = format!("Run `statekeep plan {PATH}`");
    root.via = Via::Unwrapped;
    for caller in [&team.applier, &team.planner, &team.admin] {
        root.caller = caller.clone();
        root.tf(Root::APPLY).fails(&advice);
    }
    for (line, way) in [
        (
            "state rm terraform_data.a",
            "state edit prod/network rm ADDRESS`, or plan with a `removed` block",
        ),
        ("state mv terraform_data.a terraform_data.z", "mv FROM TO`, or plan with a `moved` block"),
        ("state replace-provider -auto-approve a/b c/d", "replace-provider FROM TO"),
        ("import terraform_data.b x", "add an `import` block"),
        ("state push -force pushed.json", "statekeep state edit"),
        ("taint terraform_data.a", "-replace=ADDRESS"),
        ("refresh", "-refresh-only"),
    ] {
        root.tf(line).fails("is protected").says(way);
    }
    assert!(!root.file("applied").exists());
    // Without a lock nothing can stop the client, so its record is kept aside.
    root.tf("apply -auto-approve -lock=false").exits(1);
    assert_eq!(team.admin.quarantine_causes(PATH), json!(["protected"]));
    assert_eq!(team.admin.read(PATH).body, stored);

    team.admin.cli(&format!("break-glass {PATH} --reason outage --yes")).ok();
    root.tf("state rm terraform_data.a").ok();
}

fn an_approval_is_for_one_apply_of_one_plan(db: Db) {
    let team = Team::start(db);
    let root = team.root(Client::OpenTofu, &marking("b"));
    let b = team.plan(&root, "");
    root.write("main.tf", &marking("a"));
    let a = team.approved(&root, "");
    let twin = team.approved(&root, "");

    team.apply(&root, &b).fails("is not approved: it has 0 of 1");
    team.redeem(&b, json!({})).is(409).says("not_approved");
    team.redeem(&a, json!({"sha256": team.review(&b)["sha256"]})).is(409).says("another file");
    team.redeem(&a, json!({"path": "prod/other"})).is(409).says("is for prod/network");
    team.redeem(&a, json!({"client": "terraform"})).is(409).says("apply it with that client");
    let spare = team.credential(&a);
    spare.lock("prod/other", "x", APPLY).is(423);
    spare.lock("dev/other", "x", APPLY).is(403);
    spare.write("prod/other", &state(1)).is(403);
    spare.lock(PATH, "x", "state-rm").is(423).says("and nothing else");
    spare.cli(&format!("approve {b}")).fails("may not");
    root.cli_as(&team.planner, &format!("apply {a}")).fails("may not apply");
    let other_client = team.root(Client::Terraform1_15, &marking("a"));
    team.apply(&other_client, &a).fails("was made with OpenTofu 1.11.5");
    let both = team.server.token("both", "plan:** approve:**");
    let own = text(&root.cli_as(&both, &format!("plan {PATH} --format json")).ok().json()["id"]);
    both.cli(&format!("approve {own}")).fails("a planner cannot approve");
    assert!(!root.file("applied").exists() && team.status()["serial"].is_null());

    let run = text(&team.apply(&root, &a).ok().json()["id"]);
    team.apply(&root, &a).fails("was applied already");
    spare.lock(PATH, "y", APPLY).is(423).says("was applied already");
    let stale = format!("is stale: applier stored version 1 in run {run}");
    team.apply(&root, &twin).fails(&stale);
    team.approver.cli(&format!("approve {b}")).fails(&stale);
    assert_eq!(std::fs::read_to_string(root.file("applied")).unwrap(), "a\n");
    assert_eq!(team.admin.serials(PATH).as_array().unwrap().len(), 1);
}

fn of_two_appliers_one_runs(db: Db) {
    let team = Team::start(db);
    let roots = [(); 2].map(|()| team.root(Client::OpenTofu, &marking("a")));
    let id = team.approved(&roots[0], "");
    let mut codes =
        roots.each_ref().map(|root| team.start_apply(root, &id)).map(|it| it.finish().code);
    codes.sort();
    assert_eq!(codes, [0, 1]);
    assert_eq!(roots.iter().filter(|root| root.file("applied").exists()).count(), 1);

    // With no client in between, the locks meet in the database.
    roots[0].write("main.tf", &holding("next"));
    let id = team.approved(&roots[0], "");
    let replica = (db == Db::Postgres).then(|| team.server.replica(&Team::config("")));
    let mut racers = [(); 8].map(|()| team.credential(&id));
    racers
        .iter_mut()
        .step_by(2)
        .for_each(|racer| racer.url = replica.as_ref().unwrap_or(&team.server).url.clone());
    let mut statuses = std::thread::scope(|threads| {
        let race = |racer: &Caller| racer.lock(PATH, &racer.token[10..20], APPLY).status;
        racers
            .each_ref()
            .map(|racer| threads.spawn(move || race(racer)))
            .map(|it| it.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [200, 423, 423, 423, 423, 423, 423, 423]);
}

fn only_locked_and_allowed_providers_run() {
    let mut team = Team::with_rules(
        Db::Sqlite,
        "providers = [{ source = \"hashicorp/random\", versions = [\"3.*\"] }]",
    );
    for client in [Client::Terraform1_5, Client::Terraform1_15, Client::OpenTofu] {
        let root = team.root(client, "resource \"random_pet\" \"a\" {}");
        root.cli(&format!("plan {PATH}")).fails("commit .terraform.lock.hcl");
        assert!(!root.file(".terraform.lock.hcl").exists());
    }
    let root = team
        .root(Client::OpenTofu, "resource \"tls_private_key\" \"a\" { algorithm = \"ED25519\" }");
    root.tf("init").ok();
    root.cli(&format!("plan {PATH}")).fails("hashicorp/tls 4.3.0 is not on this path's allow-list");
    root.write("main.tf", "resource \"random_pet\" \"a\" {}");
    root.tf("init").ok();
    let id = team.approved(&root, "");

    let lock_file = std::fs::read_to_string(root.file(".terraform.lock.hcl")).unwrap();
    root.write(".terraform.lock.hcl", &lock_file.replace("hashes = [", "hashes = [\"zh:00\","));
    team.apply(&root, &id)
        .fails("differs from the plan's for registry.opentofu.org/hashicorp/random");
    root.write(".terraform.lock.hcl", &lock_file);

    // A list that is narrowed after the approval counts too.
    team.server.restart_with(&Team::config(
        "providers = [{ source = \"hashicorp/random\", versions = [\"3.*\"], hashes = [\"h1:other\"] }]",
    ));
    team.apply(&root, &id).fails("not at this version or with these hashes");

    team.admin.cli(&format!("break-glass {PATH} --reason outage --yes")).ok();
    let with = |source: &str| {
        state(1).replace(
            "\"mode\"",
            &format!(
                "\"provider\": \"provider[\\\"registry.terraform.io/{source}\\\"]\", \"mode\""
            ),
        )
    };
    team.admin.write(PATH, &with("evil/random")).is(409).says("provider_not_allowed");
    team.admin.write(PATH, &with("hashicorp/random")).is(200);
}
