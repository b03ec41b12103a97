//! Real states with secrets in realistic places: what is found, and that none of it gets out.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

const PATH: &str = Root::PATH;

with_each_client!(a_web_product);
with_tools!(a_data_platform);

fn a_web_product(client: Client) {
    find_hide_and_purge("mixed", client);
}

fn a_data_platform() {
    find_hide_and_purge("platform", Client::Terraform1_15);
}

fn places(items: &Value) -> BTreeSet<(&str, &str)> {
    let place = |item| {
        let text = |key| Value::as_str(Value::get(item, key).unwrap()).unwrap();
        (text("address"), text("attribute").split(['.', '[']).next().unwrap())
    };
    items.as_array().unwrap().iter().map(place).collect()
}

/// The literals of the scenario, and what its providers generated.
fn planted(state: &str) -> Vec<String> {
    let all = unfolded(state);
    let words = all.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
    let mut secrets: BTreeSet<String> = words
        .filter(|word| word.starts_with("fake") && word.len() >= 12)
        .map(|word| word[..12].into())
        .collect();
    for resource in serde_json::from_str::<Value>(state).unwrap()["resources"].as_array().unwrap() {
        let attributes = &resource["instances"][0]["attributes"];
        let generated = match resource["type"].as_str().unwrap() {
            "random_password" => attributes["result"].as_str(),
            "aws_iam_access_key" => attributes["secret"].as_str(),
            "tls_private_key" => attributes["private_key_openssh"].as_str().unwrap().lines().nth(3),
            _ => None,
        };
        secrets.extend(generated.map(String::from));
    }
    assert!(secrets.len() >= 14 && secrets.iter().all(|secret| all.contains(secret)));
    secrets.into_iter().collect()
}

fn find_hide_and_purge(scenario: &str, client: Client) {
    let server = Server::start(Db::Sqlite);
    let moto = Moto::start();
    let admin = server.admin();
    let (root, labels) = moto.apply(scenario, client, &admin);
    let state = admin.read(PATH).body;
    root.write("saved.tfstate", &state);

    let report = root.cli("scan saved.tfstate --format json").exits(2).json();
    let found = &places(&report["findings"]) - &places(&labels["either"]);
    let expected = places(&labels["secrets"]);
    let hits = (&found & &expected).len() as f64;
    let missed = &expected - &found;
    let false_alarms = &found - &expected;
    assert!(hits / expected.len() as f64 >= 0.95, "missed {missed:?}");
    assert!(hits / found.len() as f64 >= 0.95, "false alarms {false_alarms:?}");

    // A state that has dropped everything retires every secret.
    let secrets = planted(&state);
    let head = admin.json(&format!("state status {PATH}"))["head"].clone();
    let empty = json!({"version": 4, "serial": 99, "lineage": head["lineage"]});
    admin.write(PATH, &empty.to_string()).is(200);
    let version = &head["version"];
    for (line, code) in [
        ("scan saved.tfstate".into(), 2),
        (format!("secrets list {PATH}"), 0),
        (format!("secrets exposure {PATH}"), 0),
        (format!("state diff {PATH} --from 0 --to {version}"), 0),
        (format!("state restore {PATH} --version {version} --dry-run"), 0),
        (format!("secrets prove {PATH} --retired"), 2),
        (format!("secrets purge {PATH} --retired --reason r --yes"), 0),
        (format!("secrets prove {PATH} --retired"), 0),
        (format!("state get {PATH} --version {version}"), 0),
        ("audit export".into(), 0),
    ] {
        for format in ["json", "text"] {
            let shown = root.cli(&format!("{line} --format {format}")).exits(code);
            assert_free_of(&(shown.stdout + &shown.stderr), &secrets);
        }
    }
    assert_free_of(&root.cli("scan saved.tfstate --format sarif").exits(2).stdout, &secrets);
    assert_free_of(&server.log(), &secrets);

    // What is left is clean, and still a state that the client can decode with its providers.
    root.cli(&format!("state restore {PATH} --version {version} --reason r --yes"))
        .ok()
        .says("values are missing");
    root.write("saved.tfstate", &admin.read(PATH).body);
    root.cli("scan saved.tfstate").ok();
    root.tf("show -json").ok().says("statekeep-purged");
}
