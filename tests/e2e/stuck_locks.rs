//! Breaking locks and glass.

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use serde_json::json;
use statekeep_db::sql;

use crate::support::*;

const RUNBOOK: &str = include_str!("../../docs/stuck-lock.md");
const KILLED_MIDWAY: &str = r#"
    resource "terraform_data" "slow" {
      provisioner "local-exec" {
        command = "[ -e at-gate ] || { cut -d' ' -f5 /proc/$$/stat > group; touch at-gate; sleep 90; }"
      }
    }
"#;

/// The runner dies whole, the identity provider is down, and on-call has `operate` and no more.
fn the_runbook_leads_from_a_killed_apply_to_an_applied_fix(client: Client) {
    let issuer = Issuer::start(platforms::github());
    let deploy = grant("deploy", "ci", "repository_id = 4711", "\"write\"", "");
    let server = Server::with_config(
        Db::Sqlite,
        &(issuer.block("ci", "audience = \"statekeep\"") + &deploy),
    );
    let admin = server.admin();
    let on_call = server.token("on-call", "operate:prod/**");
    let pipeline = Caller::new(&server.url, &issuer.token(json!({})));
    let mut root = Root::new(client, Via::Run, &pipeline, KILLED_MIDWAY);
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();

    let id = admin.lock_id(Root::PATH).unwrap();
    let breaking = format!("lock break prod/network --id {id} --reason early");
    on_call.cli(&breaking).fails("is alive");
    on_call.force_unlock(Root::PATH).is(423);
    apply.signal(Signal::SIGKILL);
    let group = std::fs::read_to_string(root.file("group")).unwrap();
    killpg(Pid::from_raw(group.trim().parse().unwrap()), Signal::SIGKILL).unwrap();
    issuer.inside().down = true;
    // One client sits out the last heartbeat, and the others are spared the wait.
    if client != Client::OpenTofu {
        server.database.execute(sql("UPDATE locks SET heartbeat_at = 1"));
    }

    root.caller = on_call;
    let program = format!("-- {}", client.program().display());
    let steps = RUNBOOK.lines().filter_map(|line| line.trim().strip_prefix("statekeep "));
    let mut said = String::new();
    for step in steps {
        let step = step.replace("LOCK_ID", &id).replace("-- terraform", &program);
        if step.ends_with("plan") {
            root.tf(Root::APPLY).fails("needs a plan before the next apply");
        }
        said += &root.cli(&step.replace(" apply", " apply -auto-approve")).ok().stdout;
    }
    for part in [&id, "actions/runs/900", "1 to add", "Apply complete", "Ended 1 emergency grant"] {
        assert_has(&said, part);
    }
    root.caller.read(Root::PATH).is(403);
    root.caller = pipeline;
    root.assert_clean_plan();
    admin.cli("state history prod/network").ok().says("on-call apply (break-glass)");
    admin.cli("audit list --action lock.break --outcome ok").ok().says("INC-12");
}

fn a_live_holder_is_broken_only_on_purpose_and_its_late_write_is_kept(client: Client) {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let root = Root::new(client, Via::Run, &server.token("ci", "write:**"), Root::GATED);
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    let lock = || admin.json("lock list")["locks"][0].clone();
    wait_for("a heartbeat", || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        lock()["heartbeat_at"] != lock()["acquired_at"]
    });
    admin.cli("lock list").ok().says("ago yes");

    let id = admin.lock_id(Root::PATH).unwrap();
    admin
        .cli(&format!("lock break prod/network --id {id} --reason r --even-if-alive"))
        .ok()
        .says("No apply starts");
    server.database.execute(sql("UPDATE tokens SET expires_at = 1 WHERE name = 'ci'"));
    root.open_gate();
    apply.finish().fails("quarantine accept");
    assert_eq!(admin.quarantine_causes(Root::PATH)[0], "lock_ended");
    assert_eq!(admin.json("audit list --action lock.break")["events"][0]["details"]["alive"], true);
}

fn only_a_plan_lock_expires_and_only_a_finished_plan_lifts_the_hold(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let ci = server.token("ci", "write:**");
    for (path, operation) in [("plan", PLAN), ("apply", APPLY), ("written", PLAN), ("young", PLAN)]
    {
        ci.lock(path, "old", operation).is(200);
    }
    ci.write("written?ID=old", &state(1)).is(200);
    server.database.execute(sql(
        "UPDATE locks SET acquired_at = 1, written_at = written_at - written_at WHERE path <> 'young'",
    ));
    for (path, status) in [("plan", 200), ("apply", 423), ("written", 423), ("young", 423)] {
        ci.lock(path, "new", APPLY).is(status);
    }
    admin.cli("audit list --action lock.expire").ok().says("statekeep - lock.expire ok plan");
    admin.cli("lock list apply").ok().says("unknown");

    admin.cli("lock break apply --id old --reason ' '").fails("give a reason");
    admin.cli("lock break apply --id other --reason r").fails("has had no lock other");
    ci.cli("lock break apply --id old --reason r").fails("the role operate");
    assert_eq!(admin.json("lock break young --id old --reason r")["needs_plan"], false);
    admin.force_unlock("apply").is(200);
    admin.cli("lock break apply --id old --reason r").ok().says("had ended already");

    ci.lock("apply", "a", APPLY).is(423).says("needs a plan");
    ci.write("apply", &state(1)).is(409).says("needs a plan");
    ci.lock("apply", "import", "OperationTypeInvalid").is(200);
    ci.write("apply?ID=import", &state(2)).is(200);
    ci.unlock("apply", "import").is(200);
    ci.lock("apply", "cut-short", PLAN).is(200);
    admin.force_unlock("apply").is(200);
    ci.lock("apply", "b", APPLY).is(423);
    ci.lock("apply", "whole", PLAN).is(200);
    ci.unlock("apply", "whole").is(200);
    // An unlock does not say whether the plan succeeded.
    ci.lock("apply", "c", APPLY).is(423).says("lock confirm-plan");
    ci.cli("lock confirm-plan apply --reason 'the plan shows no change'").ok();
    ci.lock("apply", "c", APPLY).is(200);
}

fn break_glass_opens_one_path_past_a_freeze_and_ends_by_itself(db: Db) {
    let server = Server::in_process(db, "protect \"prod/**\" {}\nmax_break_glass = \"2h\"");
    let admin = server.admin();
    let on_call = server.token("on-call", "operate:**");
    admin.lock("prod/a", "plan", PLAN).is(200);
    admin.unlock("prod/a", "plan").is(200);
    server
        .database
        .execute(sql("INSERT INTO holds VALUES ('prod/a', 'frozen', 'it is frozen', 'test', 1)"));
    on_call.cli("break-glass prod/a --reason r --ttl 3h").fails("from 1s to 2h");
    server.token("ci", "write:**").cli("break-glass prod/a --reason r").fails("the role operate");
    on_call.lock("prod/a", "early", APPLY).is(423).says("is protected");

    let id = on_call.json("break-glass prod/a --reason INC-7")["id"].clone();
    on_call.read("prod/b").is(403);
    admin.lock("prod/a", "other", APPLY).is(423).says("it is frozen");
    admin.cli("access prod/a").ok().says("break-glass on-call read write");
    on_call.lock("prod/a", "fix", APPLY).is(200);
    on_call.write("prod/a?ID=fix", &state(1)).is(200);

    // Its time runs out in mid-apply.
    server.database.execute(sql("UPDATE break_glass SET expires_at = 1"));
    server.database.execute(sql("UPDATE jobs SET run_at = 1 WHERE kind = 'close-break-glass'"));
    on_call.write("prod/a?ID=fix", &state(2)).is(200);
    on_call.write("prod/a", &state(3)).is(403);
    on_call.unlock("prod/a", "fix").is(200);
    on_call.lock("prod/a", "more", APPLY).is(423).says("is protected");
    on_call.read("prod/a").is(403);

    let status = admin.json("state status prod/a");
    assert_eq!([&status["frozen"], &status["head"]["break_glass"]], [&json!(true), &id]);
    let events = || admin.json("audit list --path prod/a --outcome ok")["events"].clone();
    wait_for("the end to be logged", || events().to_string().contains("break-glass.end"));
    let mut marked: Vec<String> = (events().as_array().unwrap().iter())
        .filter(|event| event["details"]["break_glass"] == id)
        .map(|event| event["action"].as_str().unwrap().into())
        .collect();
    marked.sort();
    let expected =
        "break-glass.end break-glass.start lock.acquire lock.release state.write state.write";
    assert_eq!(marked.join(" "), expected);

    on_call.cli("break-glass prod/a --reason again").ok();
    on_call.lock("prod/a", "cut-off", APPLY).is(200);
    admin.cli("break-glass prod/a --end").ok();
    on_call.read("prod/a").is(403);
    on_call.write("prod/a?ID=cut-off", &state(3)).is(409).says("in quarantine");
}

with_each_client!(
    the_runbook_leads_from_a_killed_apply_to_an_applied_fix,
    a_live_holder_is_broken_only_on_purpose_and_its_late_write_is_kept
);
on_both_databases!(
    only_a_plan_lock_expires_and_only_a_finished_plan_lifts_the_hold,
    break_glass_opens_one_path_past_a_freeze_and_ends_by_itself
);
