//! What the server knows of secrets, and its masked views.

use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(secrets_are_listed_found_and_traced_to_their_readers);

pub fn holding(serial: i64, secret: &str) -> String {
    state_with(serial, &[("random_password", json!({"result": secret}))])
}

fn find(caller: &Caller, value: &str) -> Value {
    finish_with_input(&mut caller.command("secrets find --format json"), value.as_bytes())
        .ok()
        .json()
}

fn secrets_are_listed_found_and_traced_to_their_readers(db: Db) {
    let server = Server::start(db);
    let admin = server.admin();
    let ci = server.token("ci", "write:**");
    let early = server.token("early", "read:**");
    let late = server.token("late", "read:**");
    let [old, new, refused] = [(); 3].map(|()| password());
    ci.write("prod/a", &holding(1, &old)).is(200);
    early.read("prod/a").is(200);
    // Nothing marks this one as a secret but the version before.
    ci.write("prod/a", &state_with(2, &[("thing", json!({"note": format!("was {old}")}))])).is(200);
    ci.write("prod/a", &holding(3, &new)).is(200);
    ci.write("prod/a", &holding(0, &refused)).is(409);
    ci.write("dev/a", &holding(1, &old)).is(200);
    late.read("prod/a").is(200);
    late.cli("quarantine get prod/a 1").ok();

    let only = |value: &str| {
        find(&server.token(&statekeep_seal::random_hex::<4>().unwrap(), "operate:prod/*"), value)["secrets"].clone()
    };
    let [was, is, kept] =
        [&old, &new, &refused].map(|value| only(&format!("{value}\r\n"))[0].clone());
    assert_eq!((&was["status"], &was["versions"]), (&json!("retired"), &json!([1, 2])));
    assert_eq!(each(&was["places"], "address"), json!(["random_password.n", "thing.n"]));
    assert_eq!((&is["status"], &kept["quarantined"]), (&json!("live"), &json!([1])));
    assert_eq!(only(&format!("DB_PASSWORD='{old}'")), json!([was]));
    assert_eq!(only(&old[1..]), json!([]));
    assert_eq!(each(&find(&admin, &old)["secrets"], "path"), json!(["dev/a", "prod/a"]));
    assert_eq!(admin.json("secrets list")["secrets"].as_array().unwrap().len(), 4);
    assert_eq!(
        admin.json("audit list --action secrets.find")["events"].as_array().unwrap().len(),
        6
    );

    let had = |actor: &str| {
        let mut ids =
            each(&admin.json(&format!("secrets exposure --actor {actor}"))["secrets"], "id")
                .as_array()
                .unwrap()
                .clone();
        ids.sort_by_key(|id| *id != is["id"]);
        ids
    };
    assert_eq!(
        (had("early"), had("late")),
        (vec![was["id"].clone()], vec![is["id"].clone(), kept["id"].clone()])
    );
    admin.cli("secrets exposure --actor eraly").fails("no event on your paths is by eraly");

    // A purge does not make anyone forget, and a read after it exposes nothing.
    admin.cli(&format!("secrets purge prod/a --secret {} --reason r --yes", was["id"])).ok();
    late.cli("state get prod/a --version 1").ok();
    let exposed = admin.json("secrets exposure prod/a");
    let readers = &exposed["secrets"]
        .as_array()
        .unwrap()
        .iter()
        .find(|secret| secret["id"] == was["id"])
        .unwrap()["readers"];
    assert_eq!(
        [each(readers, "actor"), each(readers, "reads"), each(readers, "writes")],
        [json!(["ci", "early"]), json!([0, 1]), json!([2, 0])]
    );
    assert_free_of(&(server.log() + &admin.cli("audit export").ok().stdout), &[old, new, refused]);
}

#[test]
fn a_write_is_scanned_unasked_even_after_a_crash() {
    let mut server = Server::start(Db::Sqlite);
    server.admin().write("a", &holding(1, &password())).is(200);
    server.down(nix::sys::signal::Signal::SIGKILL);
    server.up();
    wait_for("the scan", || server.database.execute(sql("UPDATE secrets SET path = path")) == 1);
}

#[test]
fn an_encrypted_version_is_unscanned_and_fails_a_proof() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("a", &holding(1, &password())).is(200);
    admin
        .write(
            "a",
            r#"{"serial":2,"lineage":"one","encrypted_data":"AA","encryption_version":"v0"}"#,
        )
        .is(200);
    let listed = admin.json("secrets list a");
    assert_eq!(
        (&listed["secrets"][0]["status"], &listed["unscanned"][0]["version"]),
        (&json!("unknown"), &json!(2))
    );
    admin.cli("secrets purge a --retired --reason r --yes").fails("cannot be read");
    admin.cli("state diff a").fails("OpenTofu encrypted it");
    admin.cli("state search thing").ok().says("not scanned: version 2 of a");

    admin.write("a", &state(3)).is(200);
    admin.cli("secrets purge a --retired --reason r --yes").ok();
    admin.cli("secrets prove a --retired").exits(2).says("not scanned: version 2 of a");
}

#[test]
fn diffs_and_searches_mask_every_secret() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let auditor = server.token("auditor", "audit:prod/**");
    let version = |serial, secret: &str, size: &str| {
        let keyed = json!({"id": format!("i-{size}"), "size": size, "tags": {secret: "x"}, "copy": hex::encode(secret)});
        let resources = [
            ("random_password", json!({"result": secret})),
            ("user", json!({"id": format!("app:{secret}")})),
            ("vm", keyed),
        ];
        let mut state: Value = serde_json::from_str(&state_with(serial, &resources)).unwrap();
        state["resources"][1]["instances"][0]["index_key"] = json!(secret);
        state.to_string()
    };
    let secrets = [password(), password()];
    admin.write("prod/a", &version(1, &secrets[0], "small")).is(200);
    admin.write("prod/a", &version(2, &secrets[1], "large")).is(200);
    admin.write("dev/a", &version(1, &secrets[0], "large")).is(200);

    let diff = auditor
        .cli("state diff prod/a")
        .ok()
        .says(r#"size: "small" -> "large""#)
        .says("result: (masked) -> (masked)");
    diff.says("copy: (masked) -> (masked)").says(r#"+ user.n["(masked)"]"#);
    let search = |query: &str| auditor.json(&format!("state search {query}"))["matches"].clone();
    assert_eq!(
        search("I-LARGE"),
        json!([{"path": "prod/a", "address": "vm.n", "type": "vm", "id": "i-large"}])
    );
    assert_eq!(each(&search("--type user"), "id"), json!([null]));
    for query in [&secrets[1][2..10], "--id app:"] {
        assert_eq!(search(query), json!([]));
    }
    for line in ["state diff prod/a", "state search --address .n", "secrets list", "audit list"] {
        assert_free_of(&auditor.json(line).to_string(), &secrets);
    }
    let preview = admin.cli("state restore prod/a --version 1 --dry-run").ok().says("to = user.n");
    assert_free_of(&preview.stderr, &secrets);
}
