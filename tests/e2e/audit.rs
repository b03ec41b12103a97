//! The audit log, and `verify`.

use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(
    events_are_recorded_and_found,
    tampering_in_the_database_is_named,
    damaged_content_is_named
);

fn events_are_recorded_and_found(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let ci = server.token("ci", "write:dev/**");
    ci.read("dev/a").is(404);
    ci.lock("dev/a", "id", APPLY).is(200);
    ci.write("dev/a?ID=id", &state(1)).is(200);
    ci.read("dev/a").is(200);
    ci.unlock("dev/a", "id").is(200);
    ci.read("prod/a").is(403);
    admin.cli("state delete dev/a --yes --reason tidy").ok();

    let events = |filter: &str| admin.json(&format!("audit list {filter}"))["events"].clone();
    let by_ci = events("--actor ci");
    let actions =
        ["state.read", "lock.acquire", "state.write", "state.read", "lock.release", "state.read"];
    assert_eq!(each(&by_ci, "action"), json!(actions));
    assert_eq!(each(&by_ci, "version"), json!([null, null, 1, 1, null, null]));
    assert_eq!(
        (&by_ci[5]["outcome"], &by_ci[5]["source"]),
        (&json!("denied"), &json!("127.0.0.1"))
    );
    assert_eq!(
        by_ci[2]["details"]["digest"],
        admin.json("state history dev/a")["versions"][0]["digest"]
    );
    assert_eq!(events(&format!("--actor {}", by_ci[0]["principal"])), by_ci);
    assert_eq!(events("--path prod/**"), json!([by_ci[5]]));
    assert_eq!(events("--path dev/a --action lock"), json!([by_ci[1], by_ci[4]]));
    assert_eq!(events("--action write"), json!([by_ci[2]]));
    assert_eq!(events("--action state.delete")[0]["details"]["reason"], "tidy");
    assert_eq!(
        events(&format!("--since {} --until {}", by_ci[2]["time"], by_ci[4]["time"])),
        json!([by_ci[2], by_ci[3]])
    );
    admin.cli("audit list --action state.raed").fails("no action has that name");
    admin.cli("audit list --outcome denied").ok().says("that takes the role plan or read");
    assert_eq!(events("--actor ci --limit 2"), json!([by_ci[4], by_ci[5]]));
}

/// A server whose events 4 to 9 are six writes.
fn with_six_versions(db: Db) -> Server {
    let server = Server::start(db);
    for serial in 1..=6 {
        server.admin().write("a", &state(serial)).is(200);
    }
    server
}

fn problems(report: Finished) -> (Value, Value) {
    let problems = &report.exits(2).json()["problems"];
    (each(problems, "kind"), each(problems, "seq"))
}

#[test]
fn an_export_verifies_with_no_server() {
    let mut server = with_six_versions(Db::Sqlite);
    // More than one piece of the export and one page of a list.
    (0..1100).for_each(|_| drop(server.admin().read("none")));
    assert_eq!(
        server.admin().json("audit list --action read")["events"].as_array().unwrap().len(),
        1100
    );
    server.stop();
    server.up();
    let export = server.admin().cli("audit export").ok().stdout;
    let key = server.admin().cli("audit public-key").ok().stdout;
    server.admin().cli("audit verify").ok();
    server.stop();

    let file = server.folder.path().join("audit.jsonl");
    let verify = |bytes: &[u8], key: &str| {
        std::fs::write(&file, bytes).unwrap();
        finish(&mut statekeep(&format!(
            "audit verify {} --format json --public-key {key}",
            file.display()
        )))
    };
    let report = verify(export.as_bytes(), &key).ok().json();
    assert!(report["checkpoints"].as_i64().unwrap() >= 2, "a stored one and the closing one");
    let windows = format!("\u{feff}{}", export.replace('\n', "\r\n"));
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [windows.as_bytes(), &utf16] {
        assert_eq!(verify(saved, &key).ok().json(), report);
    }

    let lines: Vec<&str> = export.lines().collect();
    let at = |seq: i64| {
        lines.iter().position(|line| line.starts_with(&format!("{{\"seq\":{seq},"))).unwrap()
    };
    let after = |tamper: &dyn Fn(&mut Vec<String>)| {
        let mut tampered = lines.iter().map(ToString::to_string).collect();
        tamper(&mut tampered);
        problems(verify(tampered.join("\n").as_bytes(), &key))
    };
    assert_eq!(
        after(&|l| l[at(6)] = l[at(6)].replace("admin", "other")),
        (json!(["edited"]), json!([6]))
    );
    assert_eq!(after(&|l| drop(l.remove(at(6)))), (json!(["dropped"]), json!([6])));
    let (kinds, seqs) = after(&|l| l.swap(at(6), at(7)));
    assert!(
        kinds.as_array().unwrap().iter().all(|kind| kind == "reordered") && seqs[0] == 6,
        "{kinds} {seqs}"
    );
    assert_eq!(after(&|l| l.truncate(at(6) + 1)), (json!(["cut"]), json!([6])));
    let other_key = Server::start(Db::Sqlite).admin().cli("audit public-key").ok().stdout;
    assert_eq!(problems(verify(export.as_bytes(), &other_key)).0[0], "checkpoint");
}

fn tampering_in_the_database_is_named(db: Db) {
    let server = with_six_versions(db);
    server.database.execute(sql(
        "UPDATE audit_events SET body = replace(body, 'admin', 'other') WHERE seq = 5",
    ));
    server.database.execute(sql("DELETE FROM audit_events WHERE seq IN (8, 9)"));
    server
        .admin()
        .cli("audit verify")
        .exits(2)
        .says("event 5 was edited")
        .says("events 8 to 9 were dropped");
}

fn damaged_content_is_named(db: Db) {
    let server = with_six_versions(db);
    let admin = server.admin();
    admin.write("a", &state(0)).is(409);
    admin.cli("verify").ok().says("6 versions of 1 state and 1 quarantined write: no damage");
    for damage in [
        sql("UPDATE versions SET wrapped_key = (SELECT wrapped_key FROM versions WHERE version = 1) WHERE version = 2"),
        sql("DELETE FROM versions WHERE version = 3"),
        sql("UPDATE versions SET serial = 44 WHERE version = 4"),
        sql("UPDATE chunks SET data = $1 WHERE content_id IN (SELECT content_id FROM versions WHERE version = 6)").bind(vec![1; 99]),
        sql("DELETE FROM chunks WHERE content_id IN (SELECT content_id FROM quarantine)"),
    ] {
        assert_eq!(server.database.execute(damage), 1);
    }
    let report = admin.cli("verify --format json").exits(2).json();
    assert_eq!(each(&report["damage"], "version"), json!([2, 3, 4, 6, null]));
    assert_eq!(report["damage"][4]["quarantine_id"], 1);
    admin.read("a").is(500).says("version 6 of a cannot be opened");

    admin.cli("state restore a --version 5 --reason damage --yes").ok();
    assert_eq!(admin.read("a").body, state(7));
    server.database.execute(sql("UPDATE states SET head = 5"));
    admin
        .cli("verify")
        .exits(2)
        .says("version 7 of a opens, but the state's head points to an earlier version");
}
