use serde_json::json;
use statekeep_db::sql;

use super::{pass_days, read_from, take};
use crate::support::*;

on_both_databases!(unusual_reads, operations_on_a_state, what_concerns_the_server);
with_tools!(plans_and_runs, an_honest_day_raises_none);

const NONE: [&str; 0] = [];
const PROXY: &str = "trusted_proxies = [\"127.0.0.0/8\"]\n";

fn unusual_reads(db: Db) {
    let server = Server::behind_proxy(db, PROXY);
    let admin = server.admin();
    let [usual, stranger] = ["usual", "stranger"].map(|name| server.token(name, "read:**"));
    for serial in [1, 2] {
        admin.write("a", &state(serial)).is(200);
    }
    assert_eq!(take(&admin), ["new-token -", "new-token -"]);
    read_from(&usual, "192.0.2.1", "a");
    assert_eq!(take(&admin), NONE);

    pass_days(&server, 8);
    read_from(&usual, "192.0.2.200", "a");
    usual.send("GET", "/api/v1/states/content?path=a&version=2", "").is(200);
    assert_eq!(take(&admin), ["new-network a"]);
    admin.write("young", &state(1)).is(200);
    for path in ["young", "a", "a"] {
        read_from(&usual, "198.51.100.1", path);
    }
    for _ in 0..2 {
        read_from(&stranger, "192.0.2.1", "a");
    }
    for _ in 0..2 {
        usual.send("GET", "/api/v1/states/content?path=a&version=1", "").is(200);
    }
    assert_eq!(take(&admin), ["new-network a", "new-reader a", "old-version a"]);

    for number in 1..=25 {
        admin.write(&format!("many/{number}"), &state(1)).is(200);
        stranger.read(&format!("many/{number}")).is(200);
    }
    assert_eq!(take(&admin), ["many-states many/19"]);

    for _ in 0..4 {
        stranger.write("a", &state(3)).is(403);
    }
    assert_eq!(take(&admin), NONE);
    for _ in 0..4 {
        stranger.write("a", &state(3)).is(403);
    }
    assert_eq!(take(&admin), ["denials a"]);
}

fn operations_on_a_state(db: Db) {
    let server = Server::in_process(db, "protect \"prod/**\" {}");
    let admin = server.admin();
    admin.write("a", &state_of("one", 1, &["a", "b", "c", "d", "e", "f", "g", "h", "i"])).is(200);
    admin.write("a", &state_of("one", 2, &["a", "b", "c", "d", "e", "f"])).is(200);
    admin.lock("a", "id", APPLY).is(200);
    assert_eq!(take(&admin), NONE);
    server
        .database
        .execute(sql("UPDATE locks SET acquired_at = acquired_at - $1").bind(3 * 3_600_000_000));
    assert_eq!(take(&admin), ["lock-held a"]);
    admin.write("a?ID=id", &state(3)).is(200);
    admin.break_lock("a");
    assert_eq!(take(&admin), ["resource-loss a", "lock-broken a"]);
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for (serial, left) in (1..).zip([8, 6, 4, 2, 0]) {
        admin.write("slowly", &state_of("one", serial, &names[..left])).is(200);
    }
    admin.write("anew", &state_of("one", 1, &names)).is(200);
    admin.cli("state delete anew --reuse --yes").ok();
    admin.write("anew", &state(1)).is(200);
    assert_eq!(take(&admin), ["resource-loss slowly", "deletion anew"]);

    admin.write("b", &state_with(1, &[("random_password", json!({"result": password()}))])).is(200);
    wait_for("the scan", || admin.cli("alerts list b").stdout.contains("new-secret"));
    admin.write("b", &state(2)).is(200);
    for _ in 0..2 {
        admin.write("b", &state(0)).is(409);
    }
    admin.cli("secrets purge b --retired --reason leak --yes").ok();
    admin.cli("quarantine discard b --reason stale --yes").ok();
    admin.cli("state delete b --yes").ok();
    assert_eq!(
        take(&admin),
        ["new-secret b", "quarantine b", "purge b", "deletion b", "deletion b"]
    );

    admin.cli("break-glass prod/a --reason outage").ok();
    for serial in [1, 2] {
        admin.write("prod/a", &state(serial)).is(200);
    }
    admin.cli("state restore prod/a --version 1 --reason undo --yes").ok();
    assert_eq!(take(&admin), ["break-glass prod/a", "override prod/a"]);
}

fn what_concerns_the_server(db: Db) {
    let mut server = Server::start(db);
    let admin = server.admin();
    admin.cli("key rotate").ok();
    server.restart_with("");
    assert_eq!(take(&admin), ["key-change -"]);
    server.restart_with("protect \"prod/**\" {}");
    assert_eq!(take(&admin), ["policy-change -"]);

    let backup =
        |more| format!("protect \"prod/**\" {{}}\nbackup {{\nto = \"backups\"\n{more}\n}}");
    server.restart_with(&backup("every = \"1s\"\nrehearse_every = \"1s\""));
    let mut raised = Vec::new();
    wait_for("three alerts", || {
        raised.extend(take(&admin));
        raised.len() >= 3
    });
    raised.sort();
    assert_eq!(raised, ["backup-failed -", "backup-overdue -", "rehearsal-overdue -"]);

    std::fs::create_dir(server.file("backups")).unwrap();
    server.restart_with(&backup(""));
    std::fs::write(text(&admin.json("backup create")["location"]), "overwritten").unwrap();
    admin.cli("backup verify").exits(2);
    assert_eq!(take(&admin), ["rehearsal-failed -"]);
}

fn plans_and_runs() {
    let inbox = Inbox::start();
    let receivers = format!(
        "alert \"all\" {{ url = \"{0}/all\" }}\nalert \"reviewers\" {{\nurl = \"{0}/reviewers\"\nkinds = [\"plan-waiting\"]\n}}",
        inbox.url
    );
    let team = Team::of(Server::with_config(Db::Postgres, &(Team::config("") + &receivers)));
    take(&team.admin);
    let root = team.root(Client::OpenTofu, "");
    // An empty plan waits for nobody.
    team.plan(&root, "");
    root.write("main.tf", "resource \"terraform_data\" \"a\" {\nprovisioner \"local-exec\" { command = \"false\" }\n}");
    let plan = team.plan(&root, "");
    wait_for("the notice", || !inbox.alerts("/reviewers").is_empty());
    assert_has(&text(&inbox.alerts("/reviewers")[0]["message"]), &plan);
    assert_eq!(take(&team.admin), NONE);

    team.approver.cli(&format!("approve {plan}")).ok();
    assert_ne!(team.apply(&root, &plan).code, 0);
    assert_eq!(take(&team.admin), ["incomplete-run prod/network"]);
    root.cli("drift prod/network").exits(2);
    assert_eq!(take(&team.admin), ["drift prod/network"]);

    let run = team.credential(&team.approved(&root, ""));
    run.lock(Root::PATH, "id", APPLY).is(200);
    let current = run.read(Root::PATH).json();
    let unplanned = state_of(
        &text(&current["lineage"]),
        current["serial"].as_i64().unwrap() + 1,
        &["unplanned"],
    );
    run.write("prod/network?ID=id", &unplanned);
    assert!(take(&team.admin).contains(&"violation prod/network".into()));
    wait_for("the alerts", || {
        inbox.alerts("/all").iter().any(|alert| alert["kind"] == "violation")
    });
    assert!(inbox.alerts("/all").iter().all(|alert| alert["kind"] != "plan-waiting"));
}

fn an_honest_day_raises_none() {
    let issuer = Issuer::start(platforms::github());
    let config = Team::config("")
        + PROXY
        + &issuer.block("github", "audience = \"statekeep\"")
        + &grant("ci", "github", r#"repository = "acme/infra""#, r#"["write"]"#, "")
            .replace("prod/", "dev/");
    let team = Team::of(Server::behind_proxy(Db::Postgres, &config));
    let resources = |count| {
        format!(
            "resource \"random_password\" \"db\" {{ length = 24 }}\nresource \"terraform_data\" \"a\" {{ count = {count} }}"
        )
    };
    let root = team.root(Client::Terraform1_15, &resources(8));
    root.tf("init").ok();
    let developer = team.server.token("developer", "write:dev/**");
    let mut sandbox = Root::bare(Client::OpenTofu, Via::Run, &developer, "");
    sandbox.path = "dev/sandbox".into();
    sandbox.write("backend.tf", Root::BACKEND);

    let day = |day: i64| {
        // Each day's job has another branch and another hosted runner.
        let claims = json!({"sub": format!("repo:acme/infra:ref:refs/heads/b{day}"), "repository": "acme/infra"});
        let ci = Caller::new(&team.server.url, &issuer.token(claims));
        for stack in (0..30).map(|number| format!("dev/{number}")) {
            ci.lock(&stack, &format!("lock-{day}"), APPLY).is(200);
            ci.write(&format!("{stack}?ID=lock-{day}"), &state(day)).is(200);
            read_from(&ci, &format!("198.51.{day}.7"), &stack);
            developer.lock(&stack, &format!("rival-{day}"), PLAN).is(423);
            ci.unlock(&stack, &format!("lock-{day}")).is(200);
        }
        // The second day's plan destroys most of the stack.
        root.write("main.tf", &resources(if day == 1 { 8 } else { 1 }));
        team.change(&root);
        root.cli("drift prod/network").ok();
        sandbox.write("main.tf", &format!("resource \"terraform_data\" \"a\" {{ input = {day} }}"));
        for line in ["init", "plan", Root::APPLY, "output", "state list"] {
            sandbox.tf(line).ok();
        }
        let backup = team.server.file(&format!("{day}.backup")).display().to_string();
        for line in [
            "state list",
            "secrets list",
            "verify",
            &format!("backup create {backup}"),
            &format!("backup verify {backup}"),
        ] {
            team.admin.cli(line).ok();
        }
    };
    day(1);
    pass_days(&team.server, 8);
    day(2);
    assert_eq!(take(&team.admin), NONE);
}
