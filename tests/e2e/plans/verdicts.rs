//! Runs that go wrong.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::holding;
use crate::support::*;

const PATH: &str = Root::PATH;

with_each_client!(an_interrupted_apply_keeps_its_writes);
on_both_databases!(with_tools:
    a_restart_in_mid_apply_changes_nothing,
    a_violation_is_stored_and_freezes_the_path,
);
with_tools!(
    report_only_records_and_does_not_freeze,
    a_later_write_clears_no_violation_and_apply_exits_2,
    a_write_after_its_lock_is_quarantined_with_its_run,
    a_plan_whose_run_wrote_nothing_can_be_approved_again
);

fn with_output(value: &str) -> String {
    holding(value) + &format!("output \"value\" {{ value = \"{value}\" }}\n")
}

/// Has one plan approved, and gives its credential to the stock client with another.
fn apply_another(team: &Team, root: &mut Root, value: &str) -> Value {
    root.write("main.tf", &with_output("approved"));
    let id = team.approved(root, "");
    root.write("main.tf", &with_output(value));
    (root.via, root.caller) = (Via::Unwrapped, team.credential(&id));
    root.tf(Root::APPLY).ok();
    (root.via, root.caller) = (Via::Run, team.planner.clone());
    team.admin.json(&format!("runs show {}", text(&team.status()["last_run"]["id"])))
}

fn a_violation_is_stored_and_freezes_the_path(db: Db) {
    let team = Team::start(db);
    let mut root = team.root(Client::OpenTofu, &with_output("first"));
    team.change(&root);
    let output = || {
        team.planner.send("GET", &format!("/outputs/{PATH}"), "").is(200).json()["outputs"]["value"]
            ["value"]
            .clone()
    };

    let run = apply_another(&team, &mut root, "forged");
    assert_eq!(each(&run["violations"], "address"), json!(["terraform_data.a", "output.value"]));
    assert_eq!((&run["verdict"], &team.status()["frozen"]), (&json!("violation"), &json!(true)));
    assert!(!run.to_string().contains("forged"));
    let id = text(&run["plan_id"]);
    team.approver.cli(&format!("review {id}")).ok().says("applied, with a violation");
    let mut browser = Browser::signed_in(&team.approver);
    for page in [format!("/ui/review?id={id}"), "/ui/plans".into()] {
        browser.open(&page).says("<span class=\"badge bad\">applied, with a violation");
    }
    team.admin.read(PATH).says("forged");
    assert_eq!(output(), "first");
    root.cli(&format!("plan {PATH}")).fails("is frozen");
    root.tf("plan -out saved").ok();
    team.upload(&std::fs::read(root.file("saved")).unwrap()).is(423).says("is frozen");

    let accept = format!("state accept {PATH} --reason 'looked into it' --yes");
    team.applier.cli(&accept).fails("may not");
    team.admin.cli(&accept).ok();
    assert_eq!(
        (output(), &team.status()["last_run"]["verdict"]),
        (json!("forged"), &json!("violation"))
    );

    apply_another(&team, &mut root, "forged again");
    team.admin.cli(&format!("state restore {PATH} --version 1 --reason undo --yes")).ok();
    assert_eq!(team.status()["frozen"], false);
    team.change(&root);
    let events = team.admin.json("audit list --action run.violation");
    assert_eq!(events["events"].as_array().unwrap().len(), 2);
    team.admin.cli("audit verify").ok();
}

fn report_only_records_and_does_not_freeze() {
    let team = Team::with_rules(Db::Sqlite, "on_violation = \"report\"");
    let mut root = team.root(Client::OpenTofu, "");
    assert_eq!(apply_another(&team, &mut root, "forged")["verdict"], "violation");
    assert_eq!(team.status()["frozen"], false);
    team.change(&root);
}

fn a_later_write_clears_no_violation_and_apply_exits_2() {
    let team = Team::start(Db::Sqlite);
    let root = team.root(Client::OpenTofu, &holding("one"));
    team.change(&root);
    let leak =
        Root::GATED.replace("touch at-gate", "echo $TF_HTTP_PASSWORD > token; touch at-gate");
    root.write("main.tf", &(holding("one") + &leak));
    let apply = team.start_apply(&root, &team.approved(&root, ""));
    root.wait_at_gate();
    let insider =
        Caller::new(&team.server.url, std::fs::read_to_string(root.file("token")).unwrap().trim());
    let stored = team.admin.read(PATH).json();
    let lock = team.admin.lock_id(PATH).unwrap();
    let dropped = changed(
        &stored,
        json!({"resources": [], "serial": stored["serial"].as_i64().unwrap() + 1}),
    );
    insider.write(&format!("{PATH}?ID={lock}"), &dropped.to_string()).is(200);
    assert_eq!(team.status()["frozen"], true);
    team.admin.cli(&format!("state accept {PATH} --reason early --yes")).fails("lock");
    root.open_gate();
    let run = apply.finish().exits(2).json();
    assert_eq!(run["violations"][0]["address"], "terraform_data.a");
}

fn an_interrupted_apply_keeps_its_writes(client: Client) {
    let team = Team::start(Db::Sqlite);
    let third = "resource \"terraform_data\" \"third\" { input = terraform_data.second.id }";
    let root = team.root(client, &format!("{}{third}", Root::GATED));
    let apply = team.start_apply(&root, &team.approved(&root, ""));
    root.wait_at_gate();
    apply.signal(Signal::SIGTERM);
    let run = apply.finish().exits(1).json();
    assert_eq!(
        json!([run["verdict"], run["violations"], team.status()["lock"]]),
        json!(["incomplete", [], null])
    );
    assert_eq!(root.addresses(), ["terraform_data.first", "terraform_data.second"]);

    root.open_gate();
    let id = team.approved(&root, "");
    assert_eq!(
        team.review(&id)["may_exist"],
        json!(["terraform_data.second", "terraform_data.third"])
    );
    team.apply(&root, &id).ok();
    assert_eq!(team.review(&team.plan(&root, ""))["may_exist"], json!([]));
}

fn a_restart_in_mid_apply_changes_nothing(db: Db) {
    let mut team = Team::start(db);
    let root = team.root(Client::Terraform1_15, Root::GATED);
    let apply = team.start_apply(&root, &team.approved(&root, ""));
    root.wait_at_gate();
    team.server.down(Signal::SIGKILL);
    root.open_gate();
    team.server.up();
    assert_eq!(apply.finish().ok().json()["verdict"], "complete");
}

fn a_write_after_its_lock_is_quarantined_with_its_run() {
    let team = Team::start(Db::Sqlite);
    let root = team.root(Client::OpenTofu, Root::GATED);
    let id = team.approved(&root, "");
    let other = team.approved(&root, "");
    let apply = team.start_apply(&root, &id);
    root.wait_at_gate();
    team.admin.break_lock(PATH);
    root.open_gate();
    let run = apply.finish().exits(1).json();
    assert_eq!(json!([run["verdict"], run["quarantined"]]), json!(["incomplete", [1]]));
    assert_eq!(
        team.admin.json(&format!("quarantine list {PATH}"))["writes"][0]["run_id"],
        run["id"]
    );
    for id in [id, other] {
        team.approver.cli(&format!("approve {id}")).fails("the apply lock of applier was broken");
    }
}

fn a_plan_whose_run_wrote_nothing_can_be_approved_again() {
    let team = Team::start(Db::Sqlite);
    let root = team.root(Client::OpenTofu, &holding("one"));
    let id = team.approved(&root, "");
    let run = team.credential(&id);
    run.lock(PATH, "first", APPLY).is(200);
    run.unlock(PATH, "first").is(200);
    run.lock(PATH, "second", APPLY).is(401);
    team.apply(&root, &id).fails("it has 0 of 1");
    let mut browser = Browser::signed_in(&team.approver);
    let page = format!("/ui/review?id={id}");
    browser.open(&page).says("pending, after a failed apply").says("An apply failed");
    team.approver.cli(&format!("approve {id}")).ok();
    team.apply(&root, &id).ok();
    assert_eq!(
        each(&team.admin.json("runs list")["runs"], "verdict"),
        json!(["complete", "incomplete"])
    );
    assert_eq!(each(&team.review(&id)["runs"], "verdict"), json!(["incomplete", "complete"]));
    browser.open(&page).says("This plan was applied").says("An apply failed").says("1 of 1");
}
