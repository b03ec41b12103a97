//! A fault in the database, the disk or a key is a 5xx, and never "no state".

use serde_json::json;
use statekeep_db::sql;

use crate::support::*;

with_tools!(a_database_outage_is_a_503_until_it_ends);

fn a_database_outage_is_a_503_until_it_ends() {
    let server = Server::start(Db::Postgres);
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    let Database::Postgres { name, .. } = &server.database else { unreachable!() };
    Database::on_cluster(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS false"));
    Database::on_cluster(&format!(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'"
    ));
    for reply in [
        admin.read("a"),
        admin.read("absent"),
        admin.write("a", &state(2)),
        admin.lock("a", "id", APPLY),
    ] {
        reply.is(503);
    }
    admin.send("GET", "/readyz", "").is(503);
    admin.send("GET", "/healthz", "").is(200);
    admin.send("GET", "/metrics", "").is(200).says("statekeep_database_up 0");

    Database::on_cluster(&format!("ALTER DATABASE {name} ALLOW_CONNECTIONS true"));
    admin.write("a", &state(2)).is(200);
    admin.cli("audit verify").ok();
}

#[test]
fn a_write_that_the_disk_refuses_is_a_503_and_leaves_no_trace() {
    let mut server = Server::start(Db::Sqlite);
    server.admin().write("a", &state(1)).is(200);
    server.stop();
    // No file may grow past a few MB, which fails writes as a full disk does.
    server.up_with(&mut after_shell("trap '' XFSZ; ulimit -f 4000", &server.command()));
    let admin = server.admin();
    admin.write("a", &noisy_state(2, 6_000_000)).is(503);
    assert_eq!(admin.read("a").is(200).body, state(1));
    admin.write("a", &state(3)).is(200);
    assert_eq!(admin.serials("a"), json!([1, 3]));
    admin.cli("verify").ok();
    admin.cli("audit verify").ok();
}

#[test]
fn a_lost_record_or_key_is_a_500() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    for path in ["key", "record", "head"] {
        admin.write(path, &state(1)).is(200);
    }
    server
        .database
        .execute(sql("UPDATE states SET wrapped_key = $1 WHERE path = 'key'").bind(vec![1; 61]));
    server.database.execute(sql("DELETE FROM versions WHERE path = 'record'"));
    admin.read("record").is(500).says("its record is missing");
    server.database.execute(sql("UPDATE states SET head = NULL WHERE path = 'head'"));
    admin.read("head").is(500).says("no record of the current one");
    server.database.execute(sql("DELETE FROM states WHERE path = 'record'"));
    admin.cli("verify").exits(2).says("record cannot be opened: its record and key are missing");
    admin.read("key").is(500).says("the key of key cannot be opened");
}
