//! Backups, rehearsals, and the recovery runbook.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(a_backup_is_of_one_moment, a_restore_never_goes_over_data);
with_tools!(
    the_runbook_works_on_sqlite,
    the_runbook_works_from_sqlite_to_postgres,
    the_runbook_works_from_postgres_to_sqlite,
    the_runbook_works_on_postgres,
    a_restore_names_what_it_undoes_by_the_shipped_log,
    a_schedule_takes_rehearses_and_removes_backups,
    backups_and_the_audit_log_go_to_object_storage
);

const MAIN: &str = r#"resource "random_password" "db" { length = 24 }"#;

fn take(server: &Server, name: &str) -> String {
    let file = server.file(name).display().to_string();
    server.admin().cli(&format!("backup create {file}")).ok().says("It opens only with key file:");
    file
}

/// A new machine that has the archive and the key, and nothing else.
fn elsewhere(db: Db, server: &Server, archive: &str) -> Server {
    let new = Server::new(db);
    fs::copy(archive, new.file("statekeep.backup")).unwrap();
    fs::copy(server.data("root.key"), new.file("root.key")).unwrap();
    new
}

fn restore(server: &Server, more: &str) -> Finished {
    finish(
        &mut server.beside(&format!(
            "backup restore statekeep.backup --data data --key-file root.key {more}"
        )),
    )
}

/// The `statekeep` commands under "Recovery" in the manual.
fn runbook() -> Vec<String> {
    let manual = include_str!("../../docs/backups.md").split_once("\n## Recovery\n").unwrap().1;
    let lines = manual.split("\n## ").next().unwrap().lines();
    let commands = lines.filter_map(|line| line.trim().strip_prefix("statekeep "));
    commands.map(|line| line.replace("/var/lib/statekeep", "data")).collect()
}

fn the_runbook_brings_back_a_lost_server(from: Db, to: Db) {
    let team = Team::start(from);
    let root = team.root(Client::Terraform1_15, MAIN);
    root.tf("init").ok();
    let run = text(&team.change(&root)["id"]);
    let open_plan = team.approved(&root, "-- -replace=random_password.db");
    team.admin.write("dev/a", &noisy_state(2, 3_000_000)).is(200);
    team.admin.write("dev/a", &state(1)).is(409);
    team.admin.cli("token create gone --grant read:**").ok();
    team.admin.cli("token revoke gone").ok();
    let views = [
        "state list",
        "state history prod/network",
        "quarantine list",
        "secrets list",
        "audit public-key",
        &format!("runs show {run}"),
    ];
    let before = views.map(|line| team.admin.json(line));
    let mut new = elsewhere(to, &team.server, &take(&team.server, "b"));
    new.address = team.server.address.clone();
    let Team { server, applier, .. } = team;
    drop(server);

    let steps = runbook();
    let [verify, restore, serve, checks @ ..] = &steps[..] else { panic!("{steps:?}") };
    finish(&mut new.beside(verify))
        .ok()
        .says("restores: 2 states with 2 versions, 1 quarantined write and 1 plan");
    finish(&mut new.beside(restore))
        .ok()
        .says("Voided 1 open plan")
        .says("Purge them again")
        .says("later serial");
    fs::remove_file(new.file("root.key")).unwrap();
    fs::write(new.file("statekeep.hcl"), Team::config("")).unwrap();
    fs::create_dir(new.file("data-keys")).unwrap();
    new.up_with(new.beside(serve).args(["--listen", &new.address]));
    assert!(!checks.is_empty());
    for line in checks {
        new.admin().cli(line).ok();
    }
    root.tf("init").ok();
    root.assert_clean_plan();
    assert_eq!(views.map(|line| new.admin().json(line)), before);
    root.cli_as(&applier, &format!("apply {open_plan}")).fails("restored from a backup");
}

fn the_runbook_works_on_sqlite() {
    the_runbook_brings_back_a_lost_server(Db::Sqlite, Db::Sqlite);
}

fn the_runbook_works_from_sqlite_to_postgres() {
    the_runbook_brings_back_a_lost_server(Db::Sqlite, Db::Postgres);
}

fn the_runbook_works_from_postgres_to_sqlite() {
    the_runbook_brings_back_a_lost_server(Db::Postgres, Db::Sqlite);
}

fn the_runbook_works_on_postgres() {
    the_runbook_brings_back_a_lost_server(Db::Postgres, Db::Postgres);
}

fn a_backup_is_of_one_moment(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let is_done = AtomicBool::new(false);
    let secret = password();
    admin
        .write("secret", &state_with(1, &[("random_password", json!({"result": secret}))]))
        .is(200);
    let archives = std::thread::scope(|threads| {
        threads.spawn(|| {
            for serial in (1..500).take_while(|_| !is_done.load(Ordering::SeqCst)) {
                admin.write(&format!("busy/{}", serial % 7), &noisy_state(serial, 50_000)).is(200);
            }
        });
        let archives = ["a", "b", "c"].map(|name| take(&server, name));
        is_done.store(true, Ordering::SeqCst);
        archives
    });
    for archive in &archives {
        admin
            .cli(&format!("backup verify {archive}"))
            .ok()
            .says("recorded this rehearsal by admin");
        let bytes = fs::read(archive).unwrap();
        assert!(!holds(&bytes, &secret) && !holds(&bytes, "busy/"));
    }
    admin.cli(&format!("backup create {}", archives[0])).fails("it exists already");
    assert_eq!(
        each(&admin.json("backup list")["backups"], "verified_by"),
        json!(["admin", "admin", "admin"])
    );
    assert!(!fs::read_dir(server.data("")).unwrap().any(|entry| entry.unwrap().path().is_dir()));
}

fn a_restore_never_goes_over_data(db: Db) {
    let server = Server::start(Db::Sqlite);
    let mut other = elsewhere(db, &server, &take(&server, "b"));
    other.up();
    other.admin().write("mine", &state(1)).is(200);
    restore(&other, "").exits(1);
    other.stop();
    restore(&other, "").fails("has served another store");
    fs::remove_file(other.data("store.id")).unwrap();
    restore(&other, "").fails("never goes over existing data");
    other.up();
    assert_eq!(other.admin().read("mine").body, state(1));
    other
        .admin()
        .cli(&format!("backup verify {}", server.file("b").display()))
        .fails("another server's store");
}

#[test]
fn a_cut_or_altered_archive_is_refused_before_anything_is_written() {
    let server = Server::in_process(Db::Sqlite, "");
    server.admin().write("a", &noisy_state(1, 600_000)).is(200);
    let new = elsewhere(Db::Sqlite, &server, &take(&server, "b"));
    let file = new.file("statekeep.backup");
    let whole = fs::read(server.file("b")).unwrap();
    let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 1], &whole[at + 1..]].concat();
    let with_header = |from: &str, to: &str| {
        let lines: Vec<_> = whole.splitn(4, |byte| *byte == b'\n').collect();
        let header = String::from_utf8_lossy(lines[1]).replace(from, to);
        [
            lines[0],
            header.as_bytes(),
            statekeep_seal::sha256_hex(header.as_bytes()).as_bytes(),
            lines[3],
        ]
        .join(&b'\n')
    };
    let end = whole.len();
    for (bytes, cause) in [
        (Vec::new(), "not a statekeep backup"),
        (state(1).into_bytes(), "not a statekeep backup"),
        (whole[..100].into(), "is cut"),
        (whole[..end / 2].into(), "is cut"),
        (whole[..end - 1].into(), "is cut"),
        (flipped(60), "its header fails its checksum"),
        (flipped(end / 2), "fails authentication"),
        (flipped(end - 1), "fails its checksum"),
        ([&whole[..], b"\n"].concat(), "something follows its end"),
        (with_header("\"admin\"", "\"other\""), "fails authentication"),
        (with_header("\"schema\":", "\"schema\":9"), "from a newer statekeep"),
    ] {
        fs::write(&file, bytes).unwrap();
        restore(&new, "").fails(cause);
        assert!(!new.data("").exists());
        server.admin().cli(&format!("backup verify {}", file.display())).exits(2).says(cause);
    }
    fs::write(&file, whole).unwrap();
    fs::write(new.file("root.key"), statekeep_seal::random_hex::<32>().unwrap()).unwrap();
    restore(&new, "").fails("wrong root key: the archive is sealed under key file:");
    assert!(!new.data("").exists());
}

#[test]
fn a_rehearsal_finds_damage_that_the_archive_holds_faithfully() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("a", &state_with(1, &[("random_password", json!({"result": password()}))])).is(200);
    admin.cli("secrets list a").ok();
    for statement in [
        "DELETE FROM chunks",
        "UPDATE scans SET report = x'01'",
        "DELETE FROM audit_events WHERE seq = 2",
    ] {
        assert_eq!(server.database.execute(sql(statement)), 1);
    }
    let found = admin.cli(&format!("backup verify {}", take(&server, "b"))).exits(2);
    found.says("version 1 of a cannot").says("scan/version/1/a cannot").says("event 2 was dropped");
    admin.cli("backup list").ok().says("FAILED");
}

#[test]
fn a_backup_from_the_middle_of_a_rotation_needs_both_keys() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    for serial in [1, 2] {
        admin.write("a", &state(serial)).is(200);
    }
    let old = fs::read(server.data("root.key")).unwrap();
    server.database.execute(sql("DELETE FROM chunks WHERE content_id IN (SELECT content_id FROM versions WHERE version = 1)"));
    admin.cli("key rotate").exits(2);
    let mut new = elsewhere(Db::Sqlite, &server, &take(&server, "b"));
    restore(&new, "").fails("wrong root key");
    fs::write(new.file("old.key"), old).unwrap();
    restore(&new, "--key-file old.key").ok();
    new.up();
    assert_eq!(Caller::new(&new.url, &admin.token).read("a").body, state(2));
}

fn a_restore_names_what_it_undoes_by_the_shipped_log() {
    let team = Team::of(Server::with_config(
        Db::Sqlite,
        "audit_sink \"copy\" {\nfile = \"audit.jsonl\"\nevery = \"1s\"\n}",
    ));
    let server = &team.server;
    let admin = &team.admin;
    admin
        .write("dev/a", &state_with(1, &[("random_password", json!({"result": password()}))]))
        .is(200);
    admin.write("dev/a", &state(2)).is(200);
    admin.lock("dev/b", "held", PLAN).is(200);
    let root = team.root(Client::OpenTofu, "resource \"terraform_data\" \"a\" {}");
    let plan = team.approved(&root, "");
    let mut new = elsewhere(Db::Sqlite, server, &take(server, "b"));
    team.apply(&root, &plan).ok();
    admin.cli("secrets purge dev/a --retired --reason leak --yes").ok();
    admin.write("dev/a", &state(7)).is(200);
    admin.cli("token revoke planner").ok();
    let log = server.file("audit.jsonl");
    wait_for("the log to be shipped", || {
        fs::read_to_string(&log).is_ok_and(|log| log.contains("token.revoke"))
    });

    restore(&new, "--audit root.key").fails("cannot say what is undone");
    let said = restore(&new, &format!("--audit {}", log.display())).ok();
    let said = said
        .says("purged from dev/a are back")
        .says("token planner works again")
        .says("dev/a had reached serial 7");
    said.says(&format!("Plan {plan} was applied")).says("dev/b was locked then");
    new.configure("audit_sink \"copy\" { file = \"new.jsonl\" }");
    new.up();
    wait_for("the new copy", || {
        fs::read_to_string(new.file("new.jsonl")).is_ok_and(|log| log.ends_with("}}\n"))
    });
    admin.cli(&format!("audit verify {}", new.file("new.jsonl").display())).ok();
    let verify = format!("audit verify --checkpoint {}", log.display());
    admin.cli(&verify).ok().says("kept checkpoint");
    Caller::new(&new.url, &admin.token).cli(&verify).exits(2).says("the log was rolled back");
}

#[test]
fn a_backup_under_way_keeps_its_key_and_holds_up_only_the_end_of_a_purge() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("large", &noisy_state(1, 20_000_000)).is(200);
    admin.write("a", &state_with(1, &[("random_password", json!({"result": password()}))])).is(200);
    admin.write("a", &state(2)).is(200);
    let mut download = admin.request("GET", "/api/v1/backups/archive").send().unwrap();
    assert!(
        !admin.cli("key rotate").ok().says("not known to have ended").stdout.contains("may go")
    );
    admin.cli("secrets purge a --retired --reason leak --yes").fails("a backup is being taken");
    download.copy_to(&mut std::io::sink()).unwrap();
    wait_for("the purge to end", || {
        admin.json("audit list --action secrets.purged")["events"] != json!([])
    });
}

#[test]
fn retention_leaves_alone_what_a_restore_has_brought_back() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    admin.cli("state delete a --yes").ok();
    let mut new = elsewhere(Db::Sqlite, &server, &take(&server, "b"));
    restore(&new, "").ok().says("Retention rests");
    new.configure("retention \"**\" { deleted_for = \"1s\" }");
    new.flags += " --weaken-policy";
    new.up();
    // A sweep has run once its job is due later than a start queues it.
    let has_swept = || {
        sql(
            "UPDATE jobs SET kind = kind WHERE kind = 'retention' AND attempts = 0 AND run_at > (SELECT max(time) + 4000000 FROM audit_events)",
        )
    };
    wait_for("a sweep", || new.database.execute(has_swept()) == 1);
    let admin = Caller::new(&new.url, &admin.token);
    assert_eq!(admin.serials("a"), json!([1]));
    new.database.execute(sql("UPDATE store SET restored_at = 1"));
    wait_for("the removal", || admin.serials("a") == json!([]));
}

fn backups(admin: &Caller) -> Vec<Value> {
    admin.json("backup list")["backups"].as_array().unwrap().clone()
}

fn a_schedule_takes_rehearses_and_removes_backups() {
    let mut server = Server::new(Db::Postgres);
    fs::create_dir(server.file("backups")).unwrap();
    fs::write(server.file("backups/not-ours"), "").unwrap();
    server.configure(
        "backup {\nto = \"backups\"\nevery = \"1s\"\nkeep = 2\nrehearse_every = \"1h\"\n}",
    );
    server.up();
    let admin = server.admin();
    wait_for("a rehearsal", || {
        backups(&admin).iter().any(|backup| backup["verified_by"] == "statekeep")
    });
    wait_for("removals", || {
        admin.json("audit list --action backup.remove")["events"].as_array().unwrap().len() > 2
    });
    server.restart_with("backup {\nto = \"backups\"\nkeep = 2\n}");
    admin.cli("backup create").ok();

    let kept = backups(&admin);
    assert_eq!(each(&json!(kept), "verified_by"), json!([null, null, "statekeep"]));
    assert!(kept.iter().all(|backup| fs::exists(text(&backup["location"])).unwrap()));
    assert!(server.file("backups/not-ours").exists());
    admin.cli("backup verify").ok().says(&text(&kept[0]["id"]));
    fs::copy(text(&kept[0]["location"]), text(&kept[1]["location"])).unwrap();
    admin
        .cli(&format!("backup verify --id {}", text(&kept[1]["id"])))
        .exits(2)
        .says("holds another backup");
    fs::remove_file(text(&kept[0]["location"])).unwrap();
    admin.cli("backup verify").exits(2).says("is gone");
    assert_eq!(each(&json!(backups(&admin)), "failed_rehearsal"), json!([true, true, false]));
}

fn backups_and_the_audit_log_go_to_object_storage() {
    let moto = Moto::start();
    let mut server = Server::new(Db::Sqlite);
    let aws = |line: &str| {
        finish(isolated(tool("aws-cli/bin/aws")).envs(moto.variables()).args(line.split(' '))).ok()
    };
    aws("s3 mb s3://kept");
    server.variables = moto.variables();
    server.configure("backup {\nto = \"s3://kept/backups\"\nkeep = 1\n}\naudit_sink \"s3\" {\nto = \"s3://kept/audit\"\nevery = \"1s\"\n}");
    server.up();
    let admin = server.admin();
    admin.cli("backup create").ok();
    // Past one part of an upload.
    let large = noisy_state(1, 18_000_000);
    admin.write("a", &large).is(200);
    let location = text(&admin.json("backup create")["location"]);
    assert_eq!(aws("s3 ls s3://kept/backups/").stdout.lines().count(), 1);
    admin.cli("backup verify").ok();
    finish(admin.command("backup create s3://absent/b").envs(moto.variables()))
        .fails("cannot write s3://absent/b");

    let mut new = Server::new(Db::Sqlite);
    new.variables = moto.variables();
    finish(&mut new.beside(&format!(
        "backup restore {location} --data data --key-file {}",
        server.data("root.key").display()
    )))
    .ok();
    new.up();
    assert!(Caller::new(&new.url, &admin.token).read("a").body == large);

    wait_for("the log to be shipped", || {
        admin.send("GET", "/metrics", "").body.contains("unshipped_events 0")
    });
    let copy = server.file("audit").display().to_string();
    aws(&format!("s3 sync s3://kept/audit {copy}"));
    admin.cli(&format!("audit verify --checkpoint {copy}")).ok().says("kept checkpoint");
}
