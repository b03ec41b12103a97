//! Secrets and markup, planted wherever a user can put them, against every page.

use serde_json::{Value, json};

use super::crawl;
use crate::support::*;

on_both_databases!(with_tools: no_page_has_a_secret_and_markup_stays_text);

const FIELDS: &str = "key name provider needs id attribute value output shown lineage client lock who operation restore \
                      glass ack backup subject repository ref commit planned comment";

fn markup(field: &str) -> String {
    format!("\"'><x-{field}>")
}

fn planted_state(serial: i64, secret: &str) -> String {
    let attributes = json!({"id": markup("id"), markup("attribute"): markup("value"), "note": format!("was {secret}"), "bidi": "a\u{202e}b"});
    let resources = json!([
        {"mode": "managed", "type": "thing", "name": "<x-name>", "provider": "provider[\"<x-provider>\"]", "instances": [
            {"index_key": markup("key"), "attributes": attributes, "dependencies": [markup("needs")]},
            {"index_key": secret, "attributes": {"id": secret}},
        ]},
        {"mode": "managed", "type": "aws_db_instance", "name": "n", "instances": [{"attributes": {"id": "db", "password": secret}}]},
    ]);
    let outputs = json!({markup("output"): {"value": markup("shown")}, "plain": {"value": {secret: [secret]}}, "marked": {"value": secret, "sensitive": true}});
    json!({"version": 4, "serial": serial, "lineage": markup("lineage"), "terraform_version": markup("client"), "resources": resources, "outputs": outputs}).to_string()
}

fn no_page_has_a_secret_and_markup_stays_text(db: Db) {
    let claims = json!({"sub": markup("subject"), "repository_id": "1", "repository": markup("repository"), "ref": markup("ref"), "sha": markup("commit"), "run_id": "1"});
    let issuer = Issuer::start(claims);
    let rights = grant("ci", "ci", "repository_id = 1", "[\"plan\"]", "");
    let mut team = Team::of(Server::with_config(
        db,
        &(Team::config("") + &issuer.block("ci", "audience = \"statekeep\"") + &rights),
    ));
    team.planner = Caller::new(&team.server.url, &issuer.token(json!({"exp": now() + 3000})));
    let admin = &team.admin;
    let secrets = [(); 4].map(|()| format!("Pw{}", statekeep_seal::random_hex::<10>().unwrap()));
    let post = |route: &str, body: Value| {
        admin.send("POST", &format!("/api/v1/{route}"), &body.to_string()).is(200)
    };

    admin.write("dev/a", &planted_state(1, &secrets[0])).is(200);
    admin.write("dev/a", &planted_state(2, &secrets[1])).is(200);
    admin.write("dev/a", &planted_state(2, &secrets[2])).is(409);
    post("states/restore", json!({"path": "dev/a", "version": 1, "reason": markup("restore")}));
    post("break-glass", json!({"path": "dev/a", "reason": markup("glass")}));
    admin
        .send(
            "LOCK",
            "/state/dev/a",
            &json!({"ID": markup("lock"), "Who": markup("who"), "Operation": markup("operation")})
                .to_string(),
        )
        .is(200);
    admin.cli("alerts list").ok();
    post("alerts/ack", json!({"id": 1, "comment": markup("ack")}));
    admin.cli(&format!("backup create '{}'", team.server.file("<x-backup>").display())).ok();

    let code = |name: &str| {
        format!(
            "resource \"terraform_data\" \"{name}\" {{ input = {{ label = \"<x-planned>\", password = \"{}\" }} }}",
            secrets[3]
        )
    };
    let root = team.root(Client::OpenTofu, &code("a"));
    let id = team.plan(&root, "");
    post("plans/reject", json!({"id": id, "comment": markup("comment")}));
    team.change(&root);
    root.write("main.tf", &code("b"));
    team.plan(&root, "");

    let mut browser = Browser::signed_in(admin);
    let mut pages = Vec::from_iter(crawl(&mut browser).into_values());
    for route in [
        "",
        "audit",
        "alerts",
        "plans",
        "secrets",
        "state",
        "state/diff",
        "review",
        "run",
        "attention",
        "sign-in",
        "<x-route>",
    ] {
        for key in [
            "find",
            "path",
            "id",
            "actor",
            "action",
            "since",
            "after",
            "topic",
            "next",
            "path=dev/a&find",
        ] {
            let reply = browser.open(&format!("/ui/{route}?{key}=%22'%3E%3Cx-query%3E"));
            assert!(
                reply.status < 500 && reply.body.starts_with("<!DOCTYPE"),
                "{route} {key}: {}",
                reply.body
            );
            pages.push(reply.body);
        }
    }
    pages.push(browser.open("/ui/alerts?all=true").body);
    let all = pages.concat();
    assert!(!all.contains("<x-") && !all.contains('\u{202e}') && !all.contains("<script"));
    for field in FIELDS.split_whitespace().chain(["query"]) {
        assert!(all.contains(&format!("&lt;x-{field}&gt;")), "no page shows {field}");
    }
    for secret in secrets.iter().chain([&admin.token]) {
        assert_eq!(pages.iter().find(|page| page.contains(secret)), None, "{secret}");
    }
    // A search must not confirm a guess either.
    browser
        .open(&format!("/ui/state?path=dev/a&find={}", &secrets[0][..8]))
        .says("No resource matches");
}
