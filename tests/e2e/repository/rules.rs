//! Maintenance windows, and approval by a rule.

use std::time::Duration;

use serde_json::{Value, json};
use statekeep_api::Time;

use crate::support::*;

with_tools!(
    an_approval_lasts_until_the_window_and_apply_waits_for_it,
    a_rule_approves_only_what_it_names
);

const MAIN: &str = "resource \"terraform_data\" \"a\" { input = 1 }\n";

fn an_approval_lasts_until_the_window_and_apply_waits_for_it() {
    let hours = |count: u64| Time::now().plus(Duration::from_secs(count * 3600));
    let window = |from: Time, to: Time| {
        let [from, to] = [from, to].map(|time| time.to_string()[11..19].to_owned());
        format!(
            "approval_ttl = \"1m\"\nplan_ttl = \"10m\"\nwindow {{\nfrom = \"{from}\"\nto = \"{to}\"\n}}"
        )
    };
    let opens = hours(5);
    let closes = hours(7);
    let mut team = Team::with_rules(Db::Sqlite, &window(opens, closes));
    let root = team.root(Client::OpenTofu, MAIN);
    let id = team.approved(&root, "");
    team.apply(&root, &id)
        .fails(&format!("the maintenance window of prod/network opens at {opens}"));
    team.redeem(&id, json!({})).is(409).says("window_closed");
    let review = team.review(&id);
    assert_eq!(
        json!([review["status"], review["expires_at"], review["approvals"][0]["expires_at"]]),
        json!(["approved", closes.to_string(), closes.to_string()])
    );

    let mut apply = team.start_apply(&root, &format!("{id} --wait"));
    apply.wait_until_it_says("Waiting: the maintenance window");
    team.server.restart_with_weaker(&Team::config(&window(
        Time::now().plus(Duration::from_secs(3)),
        closes,
    )));
    apply.finish().ok();
}

fn a_rule_approves_only_what_it_names() {
    let rule = "approvals = 2\nauto_approve \"data\" {\ntypes = [\"terraform_data\"]\nactions = [\"create\", \"update\"]\nmax_changes = 2\n}";
    let mut team = Team::with_rules(Db::Sqlite, rule);
    let files = [("backend.tf", Root::BACKEND), ("main.tf", MAIN)];
    let origin = super::Repository::with(Client::OpenTofu, &team.planner, &files);
    let root = &origin.root;
    let run = team.apply(root, &team.plan(root, "")).ok().json();
    let approval = &run["plan"]["approvals"][0];
    assert_eq!(json!([approval["approver"], approval["automatic"]]), json!(["rule data", true]));
    assert_eq!(
        team.admin.json("audit list --action plan.approve")["events"][0]["details"]["automatic"],
        true
    );

    let status = |team: &Team, main: &str| -> (Value, String) {
        root.write("main.tf", main);
        origin.commit();
        let id = team.plan(root, "");
        (team.review(&id)["status"].clone(), id)
    };
    for main in [
        String::new(),
        MAIN.replace("input", "triggers_replace"),
        format!("{MAIN}resource \"terraform_data\" \"b\" {{ count = 3 }}"),
        format!("{MAIN}output \"o\" {{ value = 1 }}"),
        format!(
            "{MAIN}resource \"terraform_data\" \"b\" {{\n provisioner \"local-exec\" {{ command = \"true\" }}\n}}"
        ),
        MAIN.replace("1", &format!("{{ password = \"{}\" }}", password())),
    ] {
        assert_eq!(status(&team, &main).0, "pending", "{main}");
    }
    let (approved, id) = status(&team, &MAIN.replace('1', "2"));
    assert_eq!(approved, "approved");
    // A block with no rule is the stricter one, and what the old rules approved no longer counts.
    team.server.restart_with(&(Team::config(rule) + "protect \"prod/network\" {}"));
    assert_eq!(
        (&team.review(&id)["status"], status(&team, &MAIN.replace('1', "3")).0),
        (&json!("pending"), json!("pending"))
    );

    let mut server = Server::new(Db::Sqlite);
    server.configure(&Team::config(&rule.replace("update", "delete")));
    finish(&mut server.command()).fails("only these can be approved by a rule");
}
