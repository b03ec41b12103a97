//! `secrets evict`, and docs/removing-secrets.md replayed from start to end.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::*;

const PATH: &str = Root::PATH;
const SECRETS: [&str; 7] =
    ["dev", "staging", "prod", "app", "grafana", "alertmanager-slack", "argocd"];
const PASSWORD: &str = "resource \"random_password\" \"db\" {\n  length = 24\n}\n";

with_each_client!(the_guide, an_eviction_that_would_change_something_is_undone);

fn shell(root: &Root, script: &str) -> Finished {
    finish(root.inside(isolated("sh")).args(["-ec", script]))
}

/// What Secrets Manager holds, by secret.
fn real_values(root: &Root) -> BTreeMap<String, Value> {
    let names = SECRETS.map(|name| format!("fastapi-eks/{name}")).join(" ");
    let reply =
        shell(root, &format!("aws secretsmanager batch-get-secret-value --secret-id-list {names}"))
            .ok()
            .json();
    let value = |it: &Value| {
        (
            it["Name"].as_str().unwrap().into(),
            serde_json::from_str(it["SecretString"].as_str().unwrap()).unwrap(),
        )
    };
    reply["SecretValues"].as_array().unwrap().iter().map(value).collect()
}

/// Follows the written procedure with new values, and returns them by secret.
fn rehearse(root: &Root, procedure: &str) -> BTreeMap<String, Value> {
    let step = |section: &str| {
        let keys = section.lines().filter_map(|line| line.strip_prefix("- `")?.split_once('`'));
        let value: Value = keys.map(|(key, _)| (key, password())).collect();
        let command = section.split("```sh\n").nth(1).unwrap().lines().next().unwrap();
        root.write(command.rsplit("file://").next().unwrap(), &value.to_string());
        (shell(root, command).ok().json()["Name"].as_str().unwrap().into(), value)
    };
    procedure.split("\n## ").skip(1).map(step).collect()
}

fn addresses<'v>(places: impl Iterator<Item = &'v Value>) -> BTreeSet<&'v str> {
    places.map(|place| place["address"].as_str().unwrap()).collect()
}

fn the_guide(client: Client) {
    let server = Server::start(if client == Client::OpenTofu { Db::Postgres } else { Db::Sqlite });
    let moto = Moto::start();
    let admin = server.admin();
    let (root, _) = moto.apply("secrets-manager", client, &server.token("ci", "write:prod/**"));
    let before = real_values(&root);
    let all_values = before.values().flat_map(|secret| secret.as_object().unwrap().values());
    let values: Vec<String> = all_values
        .map(|value| value.as_str().unwrap().into())
        .filter(|value: &String| value.len() > 20)
        .collect();
    assert_eq!(values.len(), 11);
    let places_of = |secrets: &Value| {
        secrets
            .as_array()
            .unwrap()
            .iter()
            .flat_map(|it| it["places"].as_array().unwrap().clone())
            .collect::<Vec<_>>()
    };
    let listed = places_of(&admin.json(&format!("secrets list {PATH}"))["secrets"]);
    assert_eq!(
        addresses(listed.iter())
            .iter()
            .filter(|address| address.starts_with("module.secrets."))
            .count(),
        15
    );

    let evicted = root
        .cli(&format!("secrets evict {PATH} --yes"))
        .ok()
        .says("Forgot 15 instances")
        .says("`ignore_changes`");
    assert_has(&evicted.stderr, "- resource \"random_password\" \"db_env\"");
    assert!(!evicted.stderr.contains("no other copy"), "{}", evicted.stderr);
    assert_has(&evicted.stdout, "module.iam.aws_iam_access_key.cockpit_panel");
    root.tf(Root::APPLY).fails("Secrets are being evicted");
    root.cli(&format!("secrets evict {PATH} --finish")).ok();
    root.tf(Root::APPLY).ok().says("No changes");
    assert_eq!(real_values(&root), before);

    let procedure = std::fs::read_to_string(root.file("restore-secrets.md")).unwrap();
    assert_free_of(&format!("{procedure}{}{}", evicted.stdout, evicted.stderr), &values);
    assert_has(&procedure, "- `DB_PASSWORD`: generate it; it was a random_password of length 32");
    let written = rehearse(&root, &procedure);
    assert_eq!(real_values(&root), written);
    let keys = |secrets: &BTreeMap<String, Value>| -> Vec<Vec<String>> {
        secrets.values().map(|it| it.as_object().unwrap().keys().cloned().collect()).collect()
    };
    assert_eq!(keys(&written), keys(&before));
    root.assert_clean_plan();

    admin.cli(&format!("secrets prove {PATH} --retired")).exits(2).says("still holds");
    admin.cli(&format!("secrets purge {PATH} --retired --reason evicted --yes")).ok();
    let proof = admin.json(&format!("secrets prove {PATH} --retired"));
    let keys = ["cockpit_panel", "gitlab_ci", "gitlab_ci_infra"]
        .map(|name| format!("module.iam.aws_iam_access_key.{name}"));
    let remaining =
        keys.iter().map(String::as_str).chain(["output.gitlab_ci_secret_access_key"]).collect();
    assert_eq!(addresses(places_of(&proof["remaining"]).iter()), remaining);
    for version in 1..=proof["versions"].as_i64().unwrap() {
        assert_free_of(
            &admin.cli(&format!("state get {PATH} --version {version}")).ok().stdout,
            &values,
        );
    }
    admin.cli("verify").ok();
    admin.cli("audit verify").ok();
}

fn an_eviction_that_would_change_something_is_undone(client: Client) {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let user = "resource \"terraform_data\" \"user\" {\n  input = random_password.db.result\n}\n";
    let root = Root::new(client, Via::Run, &admin, &format!("{PASSWORD}{user}"));
    root.tf(Root::APPLY).ok();
    let evict = |flags: &str| root.cli(&format!("secrets evict {PATH} {flags}"));
    evict("--yes").fails("main.tf:5 uses random_password.db");
    evict("--resource random_password.typo").fails("the state has no resource");

    root.write("main.tf", PASSWORD);
    evict("").fails("pass --yes");
    evict("--dry-run").ok().says("would forget 1 instance");
    evict("--yes").fails("the edit was undone").says("terraform_data.user would get: delete");
    assert_eq!(std::fs::read_to_string(root.file("main.tf")).unwrap(), PASSWORD);
    assert_eq!(admin.serials(PATH), json!([1]));

    root.tf(Root::APPLY).ok();
    evict("--yes").ok().says("no other copy of the value of random_password.db");
    assert!(root.addresses().is_empty() && !root.file("restore-secrets.md").exists());
    // A checkout that still has the block cannot end the hold.
    root.write("main.tf", PASSWORD);
    evict("--finish").fails("random_password.db would get: create");
}
