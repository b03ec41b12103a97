//! Whose approval counts, and for how long.

use serde_json::{Value, json};
use statekeep_db::sql;

use super::holding;
use crate::support::*;

on_both_databases!(with_tools:
    a_plans_file_does_not_outlive_its_use,
    approvals_are_counted_and_lapse,
);
with_tools!(
    one_person_is_one_person_under_every_identity,
    apply_waits_for_the_approval_and_the_lock,
    a_missing_ephemeral_variable_costs_no_approval
);

const PATH: &str = Root::PATH;

fn approvals_are_counted_and_lapse(db: Db) {
    let team = Team::with_rules(db, "approvals = 2\napproval_ttl = \"2h\"");
    let root = team.root(Client::OpenTofu, &holding("one"));
    let second = team.server.token("second", "approve:**");
    let id = team.plan(&root, "");
    let approve = format!("approve {id}");
    let status = || team.review(&id)["status"].clone();
    let waiting = |caller: &Caller| each(&caller.json("review")["plans"], "id");
    assert_eq!([waiting(&team.approver), waiting(&team.applier)], [json!([id]), json!([])]);
    team.approver.cli(&format!("{approve} --expires 3h")).fails("from 1s to 2h");
    team.approver.cli(&format!("{approve} --comment CHG-204")).ok().says("1 of 2");
    team.approver.cli(&approve).ok().says("1 of 2");
    assert_eq!([waiting(&team.approver), waiting(&second)], [json!([]), json!([id])]);
    second.cli(&approve).ok().says("is approved");
    assert_eq!(waiting(&team.applier), json!([id]));

    team.server
        .database
        .execute(sql("UPDATE approvals SET expires_at = 1 WHERE approver = 'second'"));
    team.apply(&root, &id).fails("it has 1 of 2");
    second.cli(&approve).ok();
    assert_eq!(status(), "approved");
    team.admin.cli("token revoke second").ok();
    assert_eq!(status(), "pending");

    team.approver.cli(&format!("reject {id} --comment 'not today'")).ok();
    team.admin.cli(&approve).fails("was rejected: approver said \"not today\"");
    let again = team.plan(&root, "");
    team.approver
        .cli(&format!("review {again}"))
        .ok()
        .says(&format!("same changes as plan {id}, which is rejected"));
    root.write("main.tf", &holding("two"));
    assert_eq!(team.review(&team.plan(&root, ""))["same_as"], Value::Null);
}

fn a_plans_file_does_not_outlive_its_use(db: Db) {
    let mut team = Team::start(db);
    let old = password();
    let new = password();
    let main =
        |secret: &str| format!("output \"key\" {{\n value = \"{secret}\"\n sensitive = true\n}}");
    let mut root = team.root(Client::OpenTofu, &main(&old));
    root.write("tmp/.keep", "");
    root.variables.push(("TMPDIR", root.file("tmp").display().to_string()));
    let kept = |team: &Team| {
        team.server
            .database
            .execute(sql("UPDATE plans SET note = note WHERE wrapped_key IS NOT NULL"))
    };
    team.change(&root);
    root.write("main.tf", &main(&new));
    team.change(&root);
    assert_eq!((kept(&team), root.file("tmp").read_dir().unwrap().count()), (0, 1));

    // A plan would bring the retired secret back.
    root.write("main.tf", &main(&old));
    let id = team.approved(&root, "");
    let prove = format!("secrets prove {PATH} --retired");
    team.admin.cli(&prove).exits(2).says(&id);
    team.admin.cli(&format!("secrets purge {PATH} --retired --reason leaked --yes")).ok();
    team.admin.cli(&prove).ok();
    team.apply(&root, &id).fails("is stale");
    assert_eq!(kept(&team), 0);

    team.server.stop();
    team.server.configure(&Team::config("plan_ttl = \"1s\""));
    team.server.up();
    let id = team.plan(&root, "");
    wait_for("the file to go", || kept(&team) == 0);
    team.approver.cli(&format!("approve {id}")).fails("has expired");
    team.admin.cli("verify").ok();
}

fn one_person_is_one_person_under_every_identity() {
    let ci = Issuer::start(platforms::github());
    let people = Issuer::start(platforms::entra_person());
    let config = |rules: &str| {
        [
            ci.block("ci", "audience = \"statekeep\""),
            people.block("people", "audience = \"statekeep\""),
            grant("job", "ci", "repository_id = \"4711\"", "[\"plan\", \"apply\"]", ""),
            grant("gate", "ci", "repository_id = \"4711\", environment = \"gate\"", "[\"approve\"]", "delegated = true"),
            grant("team", "people", "groups = \"platform\"", "[\"approve\", \"apply\"]", ""),
            "person \"one\" { identities = { ci = \"dev-one\", people = \"dev.one@example.com\" } }\n".into(),
            "person \"two\" { identities = { people = \"dev.two@example.com\" } }\n".into(),
            format!("protect \"prod/**\" {{\n{rules}\n}}\n"),
        ]
        .concat()
    };
    let mut team = Team::of(Server::with_config(Db::Sqlite, &config("")));
    let url = team.server.url.clone();
    let job = |changes| Caller::new(&url, &ci.token(changes));
    let person = |name: &str| {
        Caller::new(
            &url,
            &people
                .token(json!({"sub": name, "preferred_username": format!("{name}@example.com")})),
        )
    };
    let root = team.root(Client::OpenTofu, &holding("one"));

    let unlinked = team.plan(&root, "");
    team.approver.cli(&format!("approve {unlinked}")).fails("a token cannot approve");
    team.approver
        .cli(&format!("review {unlinked}"))
        .ok()
        .says("Separation is not verified: the planner");
    let gate = job(json!({"environment": "gate", "sub": "repo:acme/infra:environment:gate"}));
    gate.cli(&format!("approve {unlinked}")).ok();
    gate.cli(&format!("review {unlinked}")).ok().says("delegated to the CI's own gate");

    team.server.stop();
    team.server.configure(&config("require_person = true\ndistinct_applier = true"));
    team.server.up();
    root.cli(&format!("plan {PATH}")).fails("only from someone known as a person");
    team.planner = job(json!({}));
    let id = team.plan(&root, "");
    let approve = format!("approve {id}");
    let apply = format!("apply {id} --format json");
    person("dev.one").cli(&approve).fails("counts as the planner");
    person("stranger").cli(&approve).fails("only from someone known as a person");
    person("dev.two").cli(&format!("{approve} --comment CHG-7")).ok();
    for involved in [person("dev.one"), person("dev.two")] {
        root.cli_as(&involved, &apply).fails("neither planned nor approved");
    }
    let applier = job(json!({"actor": "dev-three", "sub": "repo:acme/infra:environment:deploy"}));
    let run = text(&root.cli_as(&applier, &apply).ok().json()["id"]);

    assert_eq!(each(&team.admin.json("runs list")["runs"], "id"), json!([run]));
    let record = team.admin.json(&format!("runs show {run}"));
    let plan = &record["plan"];
    assert_eq!(
        json!([
            plan["person"],
            plan["approvals"][0]["person"],
            record["person"],
            plan["commit"],
            plan["separation_verified"]
        ]),
        json!(["one", "two", "dev-three", platforms::COMMIT, true])
    );
    team.admin
        .cli(&format!("runs show {run}"))
        .ok()
        .says("CHG-7")
        .says("OpenTofu 1.11.5")
        .says(&text(&plan["sha256"]));
}

fn apply_waits_for_the_approval_and_the_lock() {
    let team = Team::start(Db::Sqlite);
    let main = "resource \"terraform_data\" \"a\" {\n provisioner \"local-exec\" { command = \"echo $TF_APPEND_USER_AGENT > agent\" }\n}";
    let here = team.root(Client::Terraform1_15, main);
    let mut there = team.root(Client::Terraform1_15, main);
    there.variables.push(("TF_APPEND_USER_AGENT", "pipeline/7".into()));
    let id = team.plan(&here, "");
    team.apply(&there, &format!("{id} --wait --timeout 1s")).fails("is not approved");
    team.planner.lock(PATH, "reading", PLAN).is(200);
    let mut apply = team.start_apply(&there, &format!("{id} --wait"));
    apply.wait_until_it_says("is not approved");
    team.approver.cli(&format!("approve {id}")).ok();
    apply.wait_until_it_says("is held by planner");
    team.planner.unlock(PATH, "reading").is(200);
    let run = text(&apply.finish().ok().json()["id"]);
    assert_eq!(
        std::fs::read_to_string(there.file("agent")).unwrap(),
        format!("pipeline/7 statekeep-run/{run}\n")
    );
}

fn a_missing_ephemeral_variable_costs_no_approval() {
    let team = Team::start(Db::Sqlite);
    for client in [Client::Terraform1_15, Client::OpenTofu] {
        let mut root = team.root(client, &(holding("a") + "variable \"key\" { ephemeral = true }"));
        root.path = format!("prod/{}", client as u8);
        let id = team.approved(&root, "-- -var key=first");
        team.apply(&root, &id).fails("the variable key is ephemeral");
        team.apply(&root, &format!("{id} -- -var key=second")).ok();
    }
}
