//! Who gets which credential, and for how long.

use serde_json::json;
use statekeep_api::Time;
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(with_tools:
    a_run_ends_with_the_login_that_started_it,
    a_run_whose_token_has_expired_only_finishes_its_own_path,
);
with_tools!(no_child_gets_a_credential_that_outlives_its_command);

fn no_child_gets_a_credential_that_outlives_its_command() {
    let team = Team::start(Db::Sqlite);
    let code = "resource \"terraform_data\" \"a\" {\n provisioner \"local-exec\" { command = \"env > seen-provisioner\" }\n}";
    let mut root = team.root(Client::OpenTofu, code);
    root.write(
        "client",
        &format!("#!/bin/sh\nenv >> seen-$1\nexec {} \"$@\"\n", root.client.program().display()),
    );
    finish(isolated("chmod").arg("+x").arg(root.file("client"))).ok();
    root.variables.extend([
        ("STATEKEEP_TF", root.file("client").display().to_string()),
        ("OTHER_JOB", format!("Bearer {}", team.approver.token)),
        ("TF_VAR_copy", team.applier.token.clone()),
    ]);
    let id = team.approved(&root, "");
    for step in ["version", "init"] {
        std::fs::remove_file(root.file(&format!("seen-{step}"))).unwrap();
    }
    team.apply(&root, &id).ok().says("OTHER_JOB holds a statekeep credential");

    for step in ["version", "init", "plan", "apply", "provisioner"] {
        let seen = std::fs::read_to_string(root.file(&format!("seen-{step}"))).unwrap();
        let own = if step == "plan" { &team.planner } else { &team.applier };
        assert_free_of(&seen, &[own.token.clone(), team.approver.token.clone()]);
        let given = seen.lines().find_map(|line| line.strip_prefix("TF_HTTP_PASSWORD="));
        assert_eq!(given.is_some(), step != "version");
        given.inspect(|token| {
            _ = Caller::new(&team.server.url, token).write("prod/network", &state(9)).is(401)
        });
    }
}

#[test]
fn a_commands_credential_works_on_states_and_on_nothing_else() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let binary = env!("CARGO_BIN_EXE_statekeep");
    let inside = |line: &str| admin.cli(&format!("run --credentials-only -- {binary} {line}"));
    for line in
        ["token create x --grant read:**", "approve 0000000000000000", "break-glass a --reason r"]
    {
        inside(line).fails("it is for Terraform and OpenTofu");
    }
    inside("run a -- true").ok();
    let copy = admin.send("POST", "/api/v1/credentials", r#"{"purpose":"client"}"#).is(200).json();
    let copy = Caller::new(&server.url, &text(&copy["token"]));
    copy.send("POST", "/api/v1/credentials", r#"{"purpose":"run"}"#).is(400);
    let mut browser = Browser::new(&server.url, None);
    browser.open("/ui/sign-in");
    assert_ne!(browser.submit(&[("token", &copy.token)]).status, 200);

    let grandchild =
        copy.send("POST", "/api/v1/credentials", r#"{"purpose":"client"}"#).is(200).json();
    let grandchild = Caller::new(&server.url, &text(&grandchild["token"]));
    grandchild.write("a", &state(1)).is(200);
    copy.send("POST", "/api/v1/credentials/end", "null").is(200);
    grandchild.read("a").is(401);
}

/// Starts a run, takes its lock, and has `end` end what the run was started with.
fn assert_only_finishes(team: &Team, end: impl FnOnce()) {
    team.admin.write("dev/other", &state(1)).is(200);
    let root = team.root(Client::OpenTofu, "resource \"terraform_data\" \"a\" {}");
    let id = team.approved(&root, "");
    let run = team.credential(&id);
    let unstarted = team.credential(&id);
    run.lock(Root::PATH, "a", APPLY).is(200);
    run.read("dev/other").is(200);
    end();
    run.read("dev/other").is(401).says("can only finish its own path");
    run.send("GET", "/outputs/dev/other", "").is(401);
    run.read(Root::PATH).is(404);
    run.unlock(Root::PATH, "a").is(200);
    run.send("POST", "/api/v1/runs/finish", r#"{"exit_code":1}"#).is(200);
    unstarted.lock(Root::PATH, "b", APPLY).is(401);
}

fn a_run_whose_token_has_expired_only_finishes_its_own_path(db: Db) {
    let team = Team::start(db);
    let expire = sql("UPDATE tokens SET expires_at = $1 WHERE name = 'applier'").bind(Time::now());
    assert_only_finishes(&team, || _ = team.server.database.execute(expire));
}

fn a_run_ends_with_the_login_that_started_it(db: Db) {
    let issuer = Issuer::start(json!({"sub": "dev", "team": "ops"}));
    let block = issuer.block("people", &format!("client_id = \"{CLIENT_ID}\""));
    let rights =
        grant("ops", "people", "team = \"ops\"", "[\"apply\", \"read\"]", "").replace("prod/", "");
    let mut team = Team::of(Server::with_config(db, &(Team::config("") + &block + &rights)));
    let exchange = |caller: &Caller, purpose: &str| {
        let reply =
            caller.send("POST", "/api/v1/credentials", &json!({"purpose": purpose}).to_string());
        Caller::new(&caller.url, &text(&reply.is(200).json()["token"]))
    };
    let login =
        exchange(&Caller::new(&team.server.url, &issuer.token(json!({"aud": CLIENT_ID}))), "login");
    team.applier = exchange(&login, "run");
    assert_only_finishes(&team, || {
        _ = login.send("POST", "/api/v1/credentials/end", "null").is(200)
    });
}

#[test]
fn a_caller_with_no_grant_fills_the_log_through_no_route() {
    let issuer = Issuer::start(json!({"sub": "anyone"}));
    let server = Server::in_process(Db::Sqlite, &issuer.block("ci", "audience = \"statekeep\""));
    let stranger =
        Caller::new(&server.url, &issuer.token(json!({"aud": "statekeep", "exp": now() + 3000})));
    std::thread::scope(|threads| {
        for (route, body) in [("runs/finish", r#"{"exit_code":0}"#), ("credentials/end", "null")] {
            for _ in 0..40 {
                let route = format!("/api/v1/{route}");
                let stranger = &stranger;
                threads.spawn(move || stranger.send("POST", &route, body).is(400));
            }
        }
    });
    let events = server.admin().json("audit list --actor ci:anyone");
    assert_eq!(events["events"].as_array().unwrap().len(), 20);
}
