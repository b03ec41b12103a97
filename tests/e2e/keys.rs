//! Root keys and their rotation. Every provider faces the same tests.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

macro_rules! with_each_provider {
    ($test:ident: $file:ident, $azure:ident) => {
        mod $test {
            use crate::support::*;
            #[test]
            fn $file() {
                super::$test::<KeyFiles>()
            }
            #[test]
            fn vault_with_tools() {
                super::$test::<Transit>()
            }
            #[test]
            fn aws_kms_with_tools() {
                super::$test::<Kms>()
            }
            #[test]
            fn $azure() {
                super::$test::<KeyVault>()
            }
        }
    };
}

with_each_provider!(history_outlives_the_old_key_and_a_kill: file_with_tools, azure_with_tools);
with_each_provider!(a_key_that_is_wrong_missing_or_disabled_is_named: file, azure);
on_both_databases!(reencrypting_changes_all_ciphertext_and_no_content, damage_keeps_the_old_key);
with_tools!(
    a_store_moves_from_one_provider_to_the_next,
    an_apply_waits_out_a_key_service_that_is_silent,
    a_rotation_waits_for_every_replica_to_have_the_key
);

fn server_on(service: &impl KeyService, db: Db, config: &str) -> Server {
    let mut server = Server::new(db);
    server.variables = service.variables();
    server.configure(config);
    server
}

fn rotation(admin: &Caller) -> Value {
    admin.send("GET", "/api/v1/keys/rotation", "").is(200).json()
}

fn version(admin: &Caller, path: &str, number: usize) -> String {
    admin
        .send("GET", &format!("/api/v1/states/content?path={path}&version={number}"), "")
        .is(200)
        .body
}

fn store_keys(server: &Server) -> u64 {
    server.database.execute(sql("UPDATE store_keys SET root_key = root_key"))
}

fn history_outlives_the_old_key_and_a_kill<S: KeyService>() {
    let service = S::start();
    for name in ["old", "new"] {
        service.create(name);
    }
    let mut server = server_on(&service, Db::Sqlite, &format!("key {}", service.block("old")));
    server.up();
    let admin = server.admin();
    let history: Vec<_> = (1..=200).map(|serial| noisy_state(serial, 20_000)).collect();
    for content in &history {
        admin.write("long", content).is(200);
    }
    admin.write("long", &state(1)).is(409);
    let root =
        Root::new(Client::OpenTofu, Via::Run, &admin, "resource \"terraform_data\" \"a\" {}");
    let plan = text(&root.cli("plan prod/network --format json").ok().json()["id"]);
    let backup = server.file("before.backup").display().to_string();
    admin.cli(&format!("backup create {backup}")).ok();

    server.restart_with(&format!(
        "key {}previous_key {}",
        service.block("new"),
        service.block("old")
    ));
    admin.cli("key status").ok().says("`statekeep key rotate` moves the store to it");
    admin.cli("key rotate --reencrypt --no-wait").ok().says("under way");
    wait_for("the rotation to be in the middle", || rotation(&admin)["phase"] == "reencrypting");
    server.down(Signal::SIGKILL);
    assert_eq!(store_keys(&server), 2);
    server.up();
    admin.write("meanwhile", &state(1)).is(200);
    wait_for("the rotation to end by itself", || rotation(&admin)["phase"] == "done");
    let read_back =
        json!({"versions": 201, "quarantined": 1, "plans": 1, "damaged": 0, "damage": []});
    assert_eq!(rotation(&admin)["read_back"], read_back);
    admin.cli("key status").ok().says("Keep it as long as these backups").says(&backup);

    service.set_enabled("old", false);
    server.restart_with(&format!("key {}", service.block("new")));
    for (index, content) in history.iter().enumerate() {
        assert!(version(&admin, "long", index + 1) == *content, "version {}", index + 1);
    }
    assert_eq!(admin.cli("quarantine get long").ok().stdout, state(1));
    root.cli(&format!("apply {plan}")).ok();
    root.assert_clean_plan();
    admin.cli("verify").ok();
    admin.cli("audit verify").ok();
    admin.cli(&format!("backup verify {backup}")).exits(2).says("wrong root key");
}

fn a_key_that_is_wrong_missing_or_disabled_is_named<S: KeyService>() {
    let service = S::start();
    let config = |name| format!("key_cache = \"2s\"\nkey {}", service.block(name));
    let mut server = server_on(&service, Db::Sqlite, &config("right"));
    finish(&mut server.command()).fails("the root key cannot be used");
    for name in ["right", "other"] {
        service.create(name);
    }
    server.up();
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);

    service.set_enabled("right", false);
    wait_for("the cached key to lapse", || admin.read("a").status != 200);
    admin.read("a").is(503).says("key_unavailable");
    for path in ["a", "new"] {
        admin.write(path, &state(2)).is(503);
    }
    admin.send("GET", "/readyz", "").is(503);
    admin.send("GET", "/metrics", "").is(200).says("statekeep_key_up 0");
    admin.cli("verify").fails("cannot use its root key");
    admin
        .cli(&format!("backup create {}", server.file("b").display()))
        .fails("cannot use its root key");
    admin.cli("key rotate").fails("nothing was changed");
    admin.cli("key status").exits(2).says("It cannot be used");
    service.set_enabled("right", true);
    wait_for("the key to be back", || admin.read("a").status != 503);
    assert_eq!(admin.read("a").body, state(1));
    server.stop();

    service.set_enabled("right", false);
    finish(&mut server.command()).fails("which cannot be used");
    service.set_enabled("right", true);
    server.configure(&config("other"));
    finish(&mut server.command()).fails("wrong root key");
    server.configure(&config("right"));
    server.database.execute(sql("UPDATE store_keys SET wrapped_key = substr(wrapped_key, 2)"));
    finish(&mut server.command()).fails("damaged, whichever root key is tried");
}

fn a_store_moves_from_one_provider_to_the_next() {
    let vault = Transit::start();
    let kms = Kms::start();
    let azure = KeyVault::start();
    vault.create("a");
    kms.create("a");
    azure.create("a");
    let mut server = server_on(&kms, Db::Postgres, "");
    server.variables.extend(azure.variables());
    server.up();
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    let public_key = admin.cli("audit public-key").ok().stdout;

    let first = std::fs::read(server.data("root.key")).unwrap();
    admin.cli("key rotate").ok().says("may go").says("Keep a copy of the new");
    assert_ne!(std::fs::read(server.data("root.key")).unwrap(), first);
    let own = "\"file\" { path = \"data/root.key\" }\n".to_owned();
    for pair in
        [own, vault.block("a"), kms.block("a"), azure.block("a"), vault.block("a")].windows(2)
    {
        server.restart_with(&format!("key {}previous_key {}", pair[1], pair[0]));
        let before = admin.cli("key status").ok().says("moves the store to it");
        assert!(!before.stdout.contains("Keep a copy"));
        admin.cli("key rotate").ok().says("read back 1 version").says("may go");
        server.restart_with(&format!("key {}", pair[1]));
        assert_eq!(admin.read("a").body, state(1));
    }
    admin.cli("key rotate").ok().says("The root key is the same as before");
    vault.post("transit/keys/a/rotate", json!({}));
    admin.cli("key rotate").ok().says("Key vault:transit/a:v1@").says("may go");
    vault.post("transit/keys/a/config", json!({"min_decryption_version": 2}));
    server.stop();
    server.up();
    assert_eq!(admin.read("a").body, state(1));
    assert_eq!(admin.cli("audit public-key").ok().stdout, public_key);
}

fn an_apply_waits_out_a_key_service_that_is_silent() {
    let vault = Transit::start();
    vault.create("a");
    let mut server =
        server_on(&vault, Db::Sqlite, &format!("key_cache = \"2s\"\nkey {}", vault.block("a")));
    server.up();
    let root = Root::new(Client::Terraform1_15, Via::Run, &server.admin(), Root::GATED);
    let apply = Running::start(&mut root.command(Root::APPLY));
    root.wait_at_gate();
    vault.process.signal(Signal::SIGSTOP);
    wait_for("the key to lapse", || server.admin().send("GET", "/readyz", "").status == 503);
    root.open_gate();
    let failed_writes = || server.admin().json("audit list --action state.write --outcome failed");
    wait_for("a write to be turned away", || failed_writes()["events"] != json!([]));
    vault.process.signal(Signal::SIGCONT);
    apply.finish().ok().says("2 added");
    root.assert_clean_plan();
}

fn reencrypting_changes_all_ciphertext_and_no_content(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    for path in ["a", "a/b", "a-b"] {
        for serial in [1, 2] {
            admin.write(path, &state(serial)).is(200);
        }
        admin.write(path, &state(0)).is(409);
    }
    let history = admin.json("state history a");
    server.database.execute(sql("CREATE TABLE earlier AS SELECT data FROM chunks"));
    let unchanged = || {
        server.database.execute(sql(
            "UPDATE chunks SET number = number WHERE data IN (SELECT data FROM earlier)",
        ))
    };
    admin.cli("key rotate").ok();
    assert_eq!(unchanged(), 9);
    admin.cli("key rotate --reencrypt").ok().says("read back 6 versions, 3 quarantined writes");
    assert_eq!((unchanged(), admin.json("state history a")), (0, history));
    assert_eq!(version(&admin, "a-b", 1), state(1));
}

fn damage_keeps_the_old_key(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    for serial in [1, 2] {
        admin.write("a", &state(serial)).is(200);
    }
    server.database.execute(sql("DELETE FROM chunks WHERE content_id IN (SELECT content_id FROM versions WHERE version = 1)"));
    let stalled =
        admin.cli("key rotate").exits(2).says("version 1 of a cannot be opened").says("keep key");
    assert!(!stalled.stdout.contains("may go"));
    assert_eq!(store_keys(&server), 2);
    admin.cli("key rotate --despite-damage").fails("--yes");
    admin.cli("key rotate --despite-damage --yes").ok().says("may go");
    assert_eq!((store_keys(&server), admin.read("a").body), (1, state(2)));
}

fn a_rotation_waits_for_every_replica_to_have_the_key() {
    let files = KeyFiles::start();
    for name in ["old", "new"] {
        files.create(name);
    }
    let (old, both) = (
        format!("key {}", files.block("old")),
        format!("key {}previous_key {}", files.block("new"), files.block("old")),
    );
    let mut first = Server::with_config(Db::Postgres, &old);
    let mut second = Server::over(first.database.clone(), tempfile::tempdir().unwrap());
    second.configure(&old);
    second.up();
    let admin = first.admin();
    let other = Caller::new(&second.url, &first.admin().token);
    admin.write("a", &state(1)).is(200);

    first.restart_with(&both);
    let mut rotate = Running::start(&mut admin.command("key rotate"));
    rotate.wait_until_it_says(&format!("at {} cannot open key", second.url));
    admin.write("b", &state(1)).is(200);
    assert_eq!(other.read("b").body, state(1));
    second.restart_with(&both);
    rotate.finish().ok().says("read back 2 versions");
    files.set_enabled("old", false);
    other.write("c", &state(1)).is(200);
    assert_eq!((other.read("a").body, admin.read("c").body), (state(1), state(1)));
}
