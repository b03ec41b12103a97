//! Starting, configuring and stopping the server.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use statekeep_db::sql;

use crate::support::*;

on_both_databases!(only_the_right_root_key_starts_a_server, a_newer_schema_is_refused);
with_tools!(
    clients_connect_over_tls_with_a_private_authority,
    a_replica_installs_its_policy_for_all,
    metrics_count_requests_and_name_no_path
);

#[test]
fn with_nothing_set_the_client_reaches_the_server() {
    let home = tempfile::tempdir().unwrap();
    let at_home = |line: &str| {
        let mut command = statekeep(line);
        command.env("HOME", home.path());
        command
    };
    finish(&mut at_home("whoami")).fails("statekeep serve");
    let mut server = Running::start(&mut at_home("serve"));
    server.wait_until_it_says("serving http://127.0.0.1:8420");
    finish(&mut at_home("whoami")).ok().says("admin:**");
    finish(at_home("whoami").env("STATEKEEP_URL", "http://127.0.0.1:1"))
        .fails("STATEKEEP_TOKEN is not");

    let data = home.path().join(".local/share/statekeep");
    assert_eq!(data.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    for file in fs::read_dir(&data).unwrap().map(Result::unwrap) {
        assert_eq!(
            file.metadata().unwrap().permissions().mode() & 0o777,
            0o600,
            "{}",
            file.path().display()
        );
    }
    finish(&mut at_home("serve --listen 127.0.0.1:0")).fails("another statekeep server is using");
    server.signal(Signal::SIGINT);
    let stopped = server.finish().ok();
    for secret in
        ["admin.token", "root.key"].map(|name| fs::read_to_string(data.join(name)).unwrap())
    {
        assert!(!stopped.stdout.contains(secret.trim()) && !stopped.stderr.contains(secret.trim()));
    }
    assert!(stopped.stderr.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    finish(&mut at_home("state list")).fails("the local server is not running");
}

fn only_the_right_root_key_starts_a_server(db: Db) {
    let mut server = Server::start(db);
    server.admin().write("a", &state(1)).is(200);
    server.stop();
    let file = server.data("root.key");
    let key = fs::read(&file).unwrap();

    fs::remove_file(&file).unwrap();
    finish(&mut server.command())
        .fails("the database is sealed under key file:")
        .says("root.key: it is missing");
    assert!(!file.exists());
    fs::write(&file, statekeep_seal::random_hex::<32>().unwrap()).unwrap();
    finish(&mut server.command()).fails("wrong root key");
    fs::write(&file, &key[..30]).unwrap();
    finish(&mut server.command()).fails("64 hex digits");

    fs::write(&file, key).unwrap();
    server.up();
    assert_eq!(server.admin().read("a").body, state(1));
    server.stop();
    server.database.execute(sql("UPDATE store_keys SET wrapped_key = $1").bind(vec![1; 61]));
    finish(&mut server.command()).fails("the database is damaged, whichever root key is tried");
}

fn a_newer_schema_is_refused(db: Db) {
    let mut server = Server::start(db);
    server.stop();
    server.database.execute(sql("INSERT INTO schema_migrations VALUES (999, 0)"));
    finish(&mut server.command()).fails("its schema is version 999, newer than");
}

#[test]
fn a_lost_database_is_not_replaced_by_an_empty_one() {
    let mut server = Server::start(Db::Sqlite);
    server.stop();
    fs::remove_file(server.data("statekeep.db")).unwrap();
    finish(&mut server.command())
        .fails("the database is empty, but this data folder has served another");
    fs::remove_file(server.data("store.id")).unwrap();
    server.up();
}

#[test]
fn a_lost_admin_token_is_replaced_on_request() {
    let mut server = Server::start(Db::Sqlite);
    let lost = server.admin();
    server.stop();
    server.flags = "--new-admin-token".into();
    server.up();
    lost.cli("whoami").fails("revoked");
    let events = &server.admin().json("audit list --action token")["events"];
    assert_eq!(each(events, "action"), json!(["token.create", "token.revoke", "token.create"]));
}

#[test]
fn a_bad_setting_stops_the_start_with_its_cause() {
    let mut server = Server::new(Db::Sqlite);
    for (config, cause) in [
        ("\n\nlisen = \"x\"", "statekeep.hcl: line 3: unknown key `lisen`"),
        ("key \"file\" { path = \"absent.key\" }", "absent.key: it is missing"),
        (
            "tls {\n certificate = \"c.pem\"\n private_key = \"k.pem\"\n}",
            "cannot read the PEM certificate c.pem",
        ),
        ("database { url = \"mysql://u:hunter2@127.0.0.1/x\" }", "must look like postgres://"),
        ("database { url = \"postgres://u:hunter2@127.0.0.1:1/x\" }", "Connection refused"),
    ] {
        server.configure(config);
        assert!(!finish(&mut server.command()).fails(cause).stderr.contains("hunter2"));
        assert!(!server.data("root.key").exists());
    }
    server.configure("audit_sink \"disk\" { file = \"absent/audit.jsonl\" }");
    finish(&mut server.command()).fails("the audit sink disk has no folder");
    server.configure("");
    server.address = "0.0.0.0:0".into();
    finish(&mut server.command()).fails("beyond loopback").says("--behind-tls-proxy");
    finish(&mut statekeep("serve --unknown")).fails("Usage");
}

fn clients_connect_over_tls_with_a_private_authority() {
    let mut server = Server::new(Db::Sqlite);
    let made = rcgen::generate_simple_self_signed([server.address.replace(":0", "")]).unwrap();
    let certificate = server.folder.path().join("cert.pem");
    fs::write(&certificate, made.cert.pem()).unwrap();
    fs::write(server.folder.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    server.configure("tls {\n certificate = \"cert.pem\"\n private_key = \"key.pem\"\n}");
    server.up();
    assert!(server.url.starts_with("https://"));
    server.admin().cli("whoami").fails("certificate");

    for (number, client) in
        [Client::Terraform1_5, Client::Terraform1_15, Client::OpenTofu].into_iter().enumerate()
    {
        let mut root =
            Root::bare(client, Via::Run, &server.admin(), "resource \"terraform_data\" \"a\" {}");
        root.write("backend.tf", Root::BACKEND);
        root.path = format!("tls/{number}");
        finish(root.command("init").env("STATEKEEP_CA_FILE", &certificate)).ok();
        finish(root.command(Root::APPLY).env("STATEKEEP_CA_FILE", &certificate))
            .ok()
            .says("1 added");
    }
}

#[test]
fn a_write_under_way_finishes_at_shutdown() {
    let mut server = Server::start(Db::Sqlite);
    let content = state(1);
    let token = server.admin().token;
    let mut stream = TcpStream::connect(&server.address).unwrap();
    let length = content.len();
    write!(stream, "POST /state/a HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {token}\r\n")
        .unwrap();
    write!(stream, "Expect: 100-continue\r\nContent-Length: {length}\r\n\r\n").unwrap();
    stream.read_exact(&mut [0; "HTTP/1.1 100 Continue\r\n\r\n".len()]).unwrap();

    server.process().signal(Signal::SIGTERM);
    wait_for("the server to stop listening", || TcpStream::connect(&server.address).is_err());
    stream.write_all(content.as_bytes()).unwrap();
    assert_has(&std::io::read_to_string(stream).unwrap(), "200 OK");
    server.stop();
    server.up();
    assert_eq!(server.admin().read("a").body, content);
}

fn a_replica_installs_its_policy_for_all() {
    let first = Server::start(Db::Postgres);
    let admin = first.admin();
    admin.write("prod/a", &state(1)).is(200);
    let _second = first.replica("protect \"prod/**\" {}");
    wait_for("the first replica to follow", || {
        admin.json("state status prod/a")["protected"] == true
    });
    admin.lock("prod/a", "id", APPLY).is(423).says("protected");
    admin.lock("dev/a", "id", APPLY).is(200);
    let installs = &admin.json("audit list --action policy.install")["events"];
    assert_eq!(installs[1]["details"]["policy"]["protect"][0]["paths"], "prod/**");
}

fn metrics_count_requests_and_name_no_path() {
    let server = Server::start(Db::Postgres);
    let admin = server.admin();
    admin.write("hidden/name", &state(1)).is(200);
    admin.lock("hidden/name", "id", APPLY).is(200);
    let metrics = admin
        .send("GET", "/metrics", "")
        .is(200)
        .says("statekeep_states 1")
        .says("statekeep_locks_held 1");
    let metrics = metrics.says(
        r#"statekeep_http_requests_total{route="/state/{*path}",method="LOCK",status="200"} 1"#,
    );
    assert!(!metrics.says("statekeep_database_up 1").body.contains("hidden"));
}

#[test]
fn every_reference_in_the_openapi_description_resolves() {
    let reply = Server::start(Db::Sqlite).admin().send("GET", "/api/v1/openapi.json", "").is(200);
    let description = reply.json();
    let references: Vec<&str> = reply
        .body
        .split("\"$ref\":\"#")
        .skip(1)
        .map(|rest| rest.split('"').next().unwrap())
        .collect();
    assert!(references.contains(&"/components/schemas/Status"));
    for reference in references {
        assert!(description.pointer(reference).is_some(), "{reference}");
    }
}
