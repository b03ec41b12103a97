//! Finding a plan and deciding on it. The plans are state edits, which need no client.

use std::time::Duration;

use serde_json::json;
use statekeep_api::Time;

use crate::support::*;

const APPROVE: &str = "/ui/review/approve";
const REJECT: &str = "/ui/review/reject";
const TEXT: &str = "Keep <it>.\nWe need it.";
const TEXT_ON_A_PAGE: &str = "Keep &lt;it&gt;.\nWe need it.";

on_both_databases!(the_list_is_filtered_by_folder_status_and_whom_a_plan_waits_for);

/// Each path has a state from before it was protected.
fn team(db: Db, rules: &str, paths: &[&str]) -> Team {
    let mut server = Server::start(db);
    for path in paths {
        server.admin().write(path, &state_of("one", 1, &["a", "b"])).is(200);
    }
    server.restart_with(&Team::config(rules));
    Team::of(server)
}

fn plan(team: &Team, path: &str) -> String {
    text(&team.planner.json(&format!("state edit {path} rm thing.b"))["id"])
}

fn review(caller: &Caller, id: &str) -> Browser {
    let mut browser = Browser::signed_in(caller);
    browser.open(&format!("/ui/review?id={id}")).is(200);
    browser
}

fn the_list_is_filtered_by_folder_status_and_whom_a_plan_waits_for(db: Db) {
    let paths = ["prod/a", "prod/eu/b", "prod/c", "production/d"];
    let team = team(db, "approvals = 2", &paths);
    let ids = paths.map(|path| plan(&team, path));
    team.approver.cli(&format!("approve {}", ids[0])).ok();
    team.approver.cli(&format!("reject {}", ids[2])).ok();
    let mut browser = Browser::signed_in(&team.approver);
    let mut listed = |query: &str| {
        let page = browser.open(&format!("/ui/plans?{query}")).is(200).body;
        Vec::from_iter((0..ids.len()).filter(|&n| page.contains(&ids[n])))
    };
    for folder in ["prod", "prod/", "/prod/", "prod/**"] {
        assert_eq!(listed(&format!("path={folder}")), [0, 1, 2], "{folder}");
    }
    assert_eq!(listed("path=/"), [0, 1, 2, 3]);
    assert_eq!(listed("path=prod/*"), [0, 2]);
    assert_eq!(listed("path=prod/a"), [0]);
    assert_eq!(listed("status=rejected"), [2]);
    assert_eq!(listed("status=pending&path=prod"), [0, 1]);
    assert_eq!(listed("status=waits+for+me&path=prod"), [1]);
    assert_eq!(listed("status=I+have+approved"), [0]);
    browser.open("/ui/plans?status=applied").says("No plan matches");
    browser.open("/ui/plans?path=prod/a").says("You have approved");
    browser.open("/ui/plans?status=lost").is(400);
    for page in ["alerts", "secrets"] {
        browser = Browser::signed_in(&team.admin);
        browser.open(&format!("/ui/{page}?path=prod/")).is(200);
    }
    let rejected = team.planner.json("review --status rejected");
    assert_eq!(each(&rejected["plans"], "id"), json!([ids[2]]));
}

#[test]
fn a_rejection_takes_a_second_step_and_a_reason() {
    let team = team(Db::Sqlite, "", &["prod/a"]);
    let id = plan(&team, "prod/a");
    let mut browser = review(&team.approver, &id);
    browser.submit_to(REJECT, &[("id", &id), ("confirmed", "true")]).says("Reject for good");
    browser.submit_to(REJECT, &[("id", &id), ("comment", TEXT)]).says(TEXT_ON_A_PAGE);
    assert_eq!(team.review(&id)["status"], "pending");
    browser.open(&format!("/ui/review?id={id}")).says(TEXT_ON_A_PAGE);

    let confirmed = [("id", &*id), ("comment", TEXT), ("confirmed", "true")];
    browser.submit_to(REJECT, &confirmed).says("This plan was rejected");
    assert_eq!(team.review(&id)["approvals"][0]["comment"], TEXT);
}

#[test]
fn a_decision_that_is_not_taken_keeps_the_plan_and_the_text() {
    let team = team(Db::Sqlite, "", &["prod/a"]);
    let [id, other] = [(); 2].map(|()| plan(&team, "prod/a"));
    let mut browser = review(&team.approver, &id);
    browser.cookies.remove("statekeep-session");
    browser.submit_to(APPROVE, &[("id", &id), ("comment", TEXT)]).says("A statekeep token");
    let page = browser.submit(&[("token", &team.approver.token)]);
    page.says("Plan for prod/a").says(&format!("{TEXT_ON_A_PAGE}</textarea>"));
    assert_eq!(team.review(&id)["approvals"], json!([]));
    assert!(!browser.open(&format!("/ui/review?id={other}")).body.contains(TEXT_ON_A_PAGE));

    let from_another_session = [("id", &*other), ("comment", TEXT), ("proof", "earlier")];
    browser.submit_to(APPROVE, &from_another_session).is(403).says(TEXT_ON_A_PAGE);
    assert_eq!(team.review(&other)["approvals"], json!([]));

    team.approver.cli(&format!("approve {other}")).ok();
    let again = browser.submit_to(APPROVE, &[("id", &other), ("comment", TEXT)]);
    again.says("recorded already").says(TEXT_ON_A_PAGE);
    team.applier.cli(&format!("apply {other}")).ok();
    for action in [APPROVE, REJECT] {
        let page = browser.submit_to(action, &[("id", &id), ("comment", "Too late")]).is(409);
        page.says("Plan for prod/a").says("is stale").says("<q>Too late</q>");
    }
}

#[test]
fn an_approval_that_has_lapsed_is_not_counted_once_the_plan_is_closed() {
    let team = team(Db::Sqlite, "", &["prod/a"]);
    let ids = [(); 2].map(|()| plan(&team, "prod/a"));
    let second = team.server.token("second", "approve:**");
    for (id, approver) in ids.iter().zip([&team.approver, &second]) {
        team.approver.cli(&format!("approve {id} --expires 1s")).ok();
        wait_for("the approval to lapse", || team.review(id)["status"] == "pending");
        approver.cli(&format!("approve {id}")).ok();
    }
    team.applier.cli(&format!("apply {}", ids[0])).ok();
    for (id, status) in ids.iter().zip(["applied", "stale"]) {
        team.approver.cli(&format!("review {id}")).ok().says(status).says("1 of 1");
    }
    let run = text(&team.review(&ids[0])["runs"][0]["id"]);
    assert!(review(&team.approver, &ids[0]).page.contains(&format!("/ui/run?id={run}")));
}

#[test]
fn a_revoked_approver_is_not_counted_once_the_plan_is_closed() {
    let team = team(Db::Sqlite, "", &["prod/a"]);
    let id = plan(&team, "prod/a");
    team.server.token("leaver", "approve:**").cli(&format!("approve {id}")).ok();
    team.admin.cli("token revoke leaver --yes").ok();
    team.approver.cli(&format!("approve {id}")).ok();
    team.approver.cli(&format!("reject {id}")).ok();
    team.approver.cli(&format!("review {id}")).ok().says("1 of 1");
}

#[test]
fn an_approved_plan_is_not_called_ready_before_its_window() {
    let in_hours = |count: u64| Time::now().plus(Duration::from_secs(count * 3600)).to_string();
    let [from, to] = [5, 7].map(|hours| in_hours(hours)[11..16].to_owned());
    let team =
        team(Db::Sqlite, &format!("window {{\nfrom = \"{from}\"\nto = \"{to}\"\n}}"), &["prod/a"]);
    let id = plan(&team, "prod/a");
    let page = review(&team.approver, &id).submit_to(APPROVE, &[("id", &id)]);
    let page = page.says(&format!("{from}:00 UTC")).says(&format!("statekeep apply {id} --wait"));
    assert!(!page.body.contains("It is ready"));
}
