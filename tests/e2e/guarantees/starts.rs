//! What a start refuses, and where it keeps its secrets.

use std::path::Path;

use serde_json::json;

use crate::support::*;

on_both_databases!(a_start_weakens_the_policy_only_when_told_to);
with_tools!(
    a_replica_with_the_old_file_does_not_start,
    postgresql_beyond_loopback_takes_verified_tls
);

fn a_start_weakens_the_policy_only_when_told_to(db: Db) {
    let mut server = Server::with_config(db, "protect \"prod/**\" {}");
    server.restart_with("protect \"**\" { approvals = 2 }");
    server.stop();
    server.flags.clear();
    finish(&mut server.command()).fails("it is no longer protected").says("--weaken-policy");
    server.configure("protect \"**\" {}\nretention \"dev/**\" { keep_versions = 1 }");
    finish(&mut server.command())
        .fails("`approvals` goes from 2 to 1")
        .says("dev/** (such as dev): retention begins");
    server.flags += " --weaken-policy";
    server.up();

    let admin = server.admin();
    admin
        .cli("alerts list")
        .ok()
        .says("policy 3 is in force, and is weaker")
        .says("`approvals` goes from 2 to 1");
    let installs = admin.json("audit list --action policy.install");
    let listed = each(&installs["events"], "details")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["weakened"].is_array())
        .collect::<Vec<_>>();
    assert_eq!(listed, [false, false, true]);
}

fn a_replica_with_the_old_file_does_not_start() {
    let first = Server::start(Db::Postgres);
    let mut second = first.replica("protect \"prod/**\" {}");
    second.stop();
    second
        .configure(&format!("key \"file\" {{ path = \"{}\" }}", first.data("root.key").display()));
    finish(&mut second.command()).fails("would weaken the policy");
    wait_for("the policy to spread", || {
        first.admin().json("state status prod/a")["protected"] == true
    });
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::from_iter(
        folder.read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

#[test]
fn the_data_folder_of_a_server_that_others_reach_has_no_key_and_no_token() {
    let mut server = Server::start(Db::Sqlite);
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    admin.cli("key rotate --yes").ok();
    server.stop();
    for sign in [
        "behind_tls_proxy = true",
        "public_url = \"https://state.example\"",
        "trusted_proxies = [\"127.0.0.1\"]",
    ] {
        server.configure(sign);
        finish(&mut server.command()).fails("would include the key").says("--key-dir");
    }
    for (setting, refusal) in [
        ("key \"file\" { path = \"data/root.key\" }", "Move that file"),
        ("key_dir = \"data\"", "is the data folder, or inside it"),
        ("key_dir = \"keys\"", "does not exist"),
        ("key_dir = \"/dev/shm\"", "would be lost"),
    ] {
        server.configure(&format!("behind_tls_proxy = true\n{setting}"));
        finish(&mut server.command()).fails(refusal);
    }

    std::fs::create_dir(server.file("keys")).unwrap();
    server.configure("behind_tls_proxy = true\nkey_dir = \"keys\"");
    server.up();
    assert_has(&server.process().stdout(), "The root key has moved");
    admin.read("a").is(200);
    assert_eq!(
        names_in(&server.data("")),
        ["statekeep.db", "statekeep.db-shm", "statekeep.db-wal", "statekeep.lock", "store.id"]
    );
    assert_eq!(names_in(&server.file("keys")).len(), 3, "both root keys and the token");
    server.stop();

    // A volume that is not mounted must not give a new key.
    std::fs::rename(server.file("keys"), server.file("elsewhere")).unwrap();
    std::fs::create_dir(server.file("keys")).unwrap();
    finish(&mut server.command()).fails("it is missing");
    assert_eq!(names_in(&server.file("keys")), [""; 0]);
}

#[test]
fn with_a_key_of_its_own_the_admin_token_goes_to_the_users_folder() {
    let mut server = Server::new(Db::Sqlite);
    std::fs::write(server.file("root.key"), statekeep_seal::random_hex::<32>().unwrap()).unwrap();
    server.configure("behind_tls_proxy = true\nkey \"file\" { path = \"root.key\" }");
    server.variables.push(("HOME", server.data("").display().to_string()));
    finish(&mut server.command()).fails("its admin token cannot lie in the data folder");
    server.variables.push(("HOME", server.file("home").display().to_string()));
    server.up();
    assert_has(&server.process().stdout(), "home/.config/statekeep/servers/");
    assert!(!server.data("admin.token").exists());
    server.admin().cli("token list").ok();
}

#[test]
fn what_the_command_line_sends_a_trial_is_good_for_that_process_alone() {
    let mut server = Server::start(Db::Sqlite);
    let published = |server: &Server| {
        let line = std::fs::read_to_string(server.data("local.token")).unwrap();
        Caller::new(&server.url, line.split_whitespace().nth(1).unwrap())
    };
    let caught = published(&server);
    assert_eq!(caught.json("whoami")["name"], "admin");
    let run = caught.send("POST", "/api/v1/credentials", r#"{"purpose":"run"}"#).is(200).json();
    Caller::new(&server.url, &text(&run["token"]))
        .cli("token create x --grant admin:**")
        .fails("may not");
    server.down(nix::sys::signal::Signal::SIGKILL);
    server.up();
    caught.read("a").is(401);
    published(&server).read("a").is(404);

    // With no settings, the command line goes by that file and never by `admin.token`.
    std::os::unix::fs::symlink("data", server.file("statekeep")).unwrap();
    let with_no_settings =
        |server: &Server| finish(statekeep("state list").env("XDG_DATA_HOME", server.file("")));
    with_no_settings(&server).fails("the local server is at");
    server.stop();
    with_no_settings(&server).fails("the local server is not running");
}

fn postgresql_beyond_loopback_takes_verified_tls() {
    let cluster = Cluster::start();
    // The driver connects to `hostaddr`, so the name is never looked up.
    let url = |host: &str, more: &str| {
        format!(
            "postgres://statekeep@{host}:{}/postgres?hostaddr={}{more}",
            cluster.address.port(),
            cluster.address.ip()
        )
    };
    let over = |url: String| {
        Server::over(
            Database::Postgres { name: "postgres".into(), url },
            tempfile::tempdir().unwrap(),
        )
    };
    let mut server = over(url("db.invalid", ""));
    server.variables.push(("PGSSLMODE", "disable".into()));
    finish(&mut server.command()).fails("Beyond loopback it takes TLS");
    let mut plain = over(url("db.invalid", "&sslmode=disable"));
    plain.up();
    plain.admin().write("a", &state(1)).is(200);
    plain
        .admin()
        .cli(&format!("import '{}' x --dry-run", url("db.invalid", "")))
        .fails("Beyond loopback it takes TLS");
    plain.stop();

    let authority = cluster.offer_tls("db.invalid").display().to_string();
    server
        .configure(&format!("key \"file\" {{ path = \"{}\" }}", plain.data("root.key").display()));
    finish(&mut server.command()).fails("certificate");
    server.variables.push(("SSL_CERT_FILE", authority.clone()));
    server.up();
    assert_eq!(Caller::new(&server.url, &plain.admin().token).serials("a"), json!([1]));
    finish(over(url("other.invalid", "")).command().env("SSL_CERT_FILE", authority))
        .fails("not valid for name");
}

#[test]
fn moving_the_root_key_loses_none() {
    let mut server = Server::start(Db::Sqlite);
    server.admin().write("a", &state(1)).is(200);
    let original = server.data("root.key");
    let key = server.file("keys/root.key");
    let content = std::fs::read(&original).unwrap();
    server.keep_keys_apart();
    let refused = |server: &Server, cause: &str| {
        finish(&mut server.beside("serve --data data --key-dir keys --listen 127.0.0.1:0"))
            .fails(cause);
        assert_eq!(std::fs::read(&original).unwrap(), content);
    };
    refused(&server, "another statekeep server is using");
    assert!(server.data("local.token").exists());
    server.stop();
    std::os::unix::fs::symlink(&original, &key).unwrap();
    refused(&server, "is a link to a key in the data folder");

    // As after the restore of a backup from before a rotation: both keys are needed.
    std::fs::remove_file(&key).unwrap();
    let newer = statekeep_seal::random_hex::<32>().unwrap();
    std::fs::write(&key, &newer).unwrap();
    server.up();
    server.admin().read("a").is(200);
    assert_eq!((original.exists(), std::fs::read_to_string(key).unwrap()), (false, newer));
}
