//! Restoring, deleting and recovering, through the command line.

use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_restore_appends_above_every_serial,
    a_quarantined_write_is_accepted_or_discarded,
    a_deleted_state_with_resources_is_not_called_absent,
);

fn a_restore_appends_above_every_serial(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let operator = server.token("on-call", "operate:a");
    admin.write("a", &state_of("one", 3, &["kept"])).is(200);
    admin.write("a", &state_of("one", 40, &["kept"])).is(200);
    admin.lock("a", "push", "state-push").is(200);
    admin.write("a?ID=push", &state_of("one", 7, &["kept", "newer"])).is(200);

    let restore = "state restore a --version 1 --reason 'undo it'";
    operator.cli(&format!("{restore} --yes")).fails("is locked");
    admin.unlock("a", "push").is(200);
    operator
        .cli(restore)
        .fails("pass --yes")
        .says(r#"import { to = thing.newer id = "id-newer" }"#);
    let preview = operator.json(&format!("{restore} --dry-run"));
    assert_eq!(each(&preview["forgotten"], "address"), json!(["thing.newer"]));
    operator.cli("state restore a --version 9 --reason r --yes").fails("its versions are 1 to 3");
    operator.cli("state restore a --version 1 --reason ' ' --yes").fails("give a reason");
    let request = |seen| {
        json!({"path": "a", "version": 1, "reason": "undo it", "if_version": seen}).to_string()
    };
    operator.send("POST", "/api/v1/states/restore", &request(2)).is(409).says("meanwhile");
    assert_eq!(admin.serials("a"), json!([3, 40, 7]));

    assert_eq!(operator.json(&format!("{restore} --yes"))["version"], 4);
    assert_eq!(
        operator.send("POST", "/api/v1/states/restore", &request(3)).is(200).json()["added"],
        false
    );
    assert_eq!(admin.read("a").body, state_of("one", 41, &["kept"]));
    operator.cli("state history a").ok().says("on-call restore of version 1: undo it");
}

fn a_quarantined_write_is_accepted_or_discarded(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    admin.write("a", &state_of("one", 5, &["a", "b"])).is(200);
    admin.write("a", &state_of("one", 2, &["a", "late"])).is(409);
    admin.write("a", &state_of("two", 9, &["stray"])).is(409);
    admin.cli("quarantine accept a --reason r --yes").fails("has 2 writes in quarantine");

    admin.cli("quarantine accept a 1 --reason r --yes").ok().says("to = thing.b");
    assert_eq!(admin.read("a").body, state_of("one", 6, &["a", "late"]));
    let again =
        admin.send("POST", "/api/v1/quarantine/accept", r#"{"path":"a","id":1,"reason":"r"}"#);
    assert_eq!(again.is(200).json()["added"], false);
    admin.cli("quarantine discard a 1 --reason r --yes").fails("accepted already");

    admin.cli("quarantine discard a --reason r").fails("pass --yes");
    admin.cli("quarantine discard a --reason r --yes").ok();
    admin.cli("quarantine get a 2").fails("discarded already");
    assert_eq!(admin.json("quarantine list a"), json!({"writes": []}));
    assert_eq!(
        each(&admin.json("quarantine list a --all")["writes"], "status"),
        json!(["accepted", "discarded"])
    );
    let chunks = server.database.execute(statekeep_db::sql("UPDATE chunks SET number = number"));
    assert_eq!(chunks, 2, "only the two versions have content");
}

fn a_deleted_state_with_resources_is_not_called_absent(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    admin.write("a", &state(5)).is(200);
    admin.cli("state delete a").fails("still tracks 1 resource");
    admin.cli("state delete typo --yes").fails("no state at typo");
    admin.lock("a", "busy", PLAN).is(200);
    admin.cli("state delete a --yes").fails("is locked");
    admin.unlock("a", "busy").is(200);

    admin.cli("state delete a --yes").ok();
    assert_eq!(admin.json("state list"), json!({"states": []}));
    assert_eq!(each(&admin.json("state list --deleted")["states"], "path"), json!(["a"]));
    admin.read("a").is(410);
    admin.lock("a", "next", PLAN).is(423).says("state undelete a");
    admin.write("a", &state(6)).is(409).says("quarantine");
    admin.cli("state undelete a").ok();
    assert_eq!(admin.read("a").body, state(5));

    admin.cli("state delete a --reuse --yes").ok();
    admin.read("a").is(404);
    admin.write("a", &state_of("two", 1, &[])).is(200);
    assert_eq!(admin.serials("a"), json!([5, 1]));
    admin.cli("state delete a --yes").ok();
    admin.read("a").is(404);
}

#[test]
fn deleting_and_undeleting_never_shows_as_no_state() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    std::thread::scope(|scope| {
        let toggling = scope.spawn(|| {
            for route in ["delete", "undelete"].repeat(150) {
                admin.send("POST", &format!("/api/v1/states/{route}"), r#"{"path":"a"}"#).is(200);
            }
        });
        while !toggling.is_finished() {
            assert_ne!(admin.read("a").status, 404);
        }
    });
}

#[test]
fn recover_reads_a_file_however_it_was_saved() {
    let server = Server::in_process(Db::Sqlite, "");
    let writer = server.token("ci", "write:**");
    let file = server.folder.path().join("errored.tfstate");
    let recover = |path: &str, bytes: &[u8], flags: &str| {
        std::fs::write(&file, bytes).unwrap();
        writer.cli(&format!("recover {path} {} {flags}", file.display()))
    };
    let utf16: Vec<u8> =
        format!("\u{feff}{}", state(2)).encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (path, bytes) in [("bom", format!("\u{feff}{}", state(2)).into_bytes()), ("utf16", utf16)] {
        recover(path, &bytes, "").ok();
        assert_eq!(writer.read(path).body, state(2));
    }
    recover("bom", &state(3).as_bytes()[..40], "").fails("its JSON is cut short");
    recover("bom", state_of("one", 3, &["b"]).as_bytes(), "")
        .fails("to = thing.a")
        .says("pass --yes");
    recover("bom", state(1).as_bytes(), "").fails("quarantine accept bom 1");

    recover("bon", state(3).as_bytes(), "").fails("Did you mean bom?");
    recover("bom", state_of("two", 9, &[]).as_bytes(), "").fails("another lineage");
    for said in ["is now version 1", "was already version 1"] {
        recover("first", state_of("", 0, &["a"]).as_bytes(), "").ok().says(said);
    }

    // The same bytes, refused a moment ago, no longer wait for a decision.
    writer.write("utf16?ID=broken", &state(3)).is(409);
    recover("utf16", state(3).as_bytes(), "").ok();
    assert_eq!(server.admin().quarantine_causes("utf16"), json!([]));
}

#[test]
fn others_text_cannot_steer_the_terminal() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let hostile = "x\u{1b}[2J\u{202e}\nforged";
    admin.write("a", &state(1)).is(200);
    admin.write("a", &state_of("one", 2, &[hostile])).is(200);
    let restore =
        finish(admin.command("state restore a --version 1 --yes --reason").arg(hostile)).ok();
    admin.lock("a", "id", hostile).is(200);
    let lists = ["state history a", "state status a", "lock list", "audit list"]
        .map(|line| admin.cli(line).ok().stdout);
    for text in lists.iter().chain([&restore.stderr]) {
        assert!(text.contains("forged") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
        assert!(!text.contains("\nforged"), "{text}");
    }
}
