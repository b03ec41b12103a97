//! Every frozen format opens whole.

use std::path::{Path, PathBuf};

use serde_json::Value;
use statekeep_seal::provider::RootWrapped;
use statekeep_seal::{Envelope, Kind, StateKey};

use super::freeze::{SLOT, root_keys};
use super::leaves;
use crate::support::*;

on_both_databases!(
    a_frozen_database_opens_whole,
    each_frozen_backup_restores_whole,
    an_older_backup_restores_where_a_start_was_refused
);

fn formats() -> Vec<PathBuf> {
    let all: Vec<_> = (1..)
        .map(|number| super::fixtures().join(format!("format-{number}")))
        .take_while(|it| it.exists())
        .collect();
    assert!(!all.is_empty());
    all
}

fn json_in(file: PathBuf) -> Value {
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

/// It gives the answers that it gave then, perhaps with more keys, and takes a write.
fn assert_whole(mut server: Server, fixture: &Path) {
    server.flags += " --new-admin-token";
    server.up();
    let admin = server.admin();
    for (route, then) in json_in(fixture.join("answers.json")).as_object().unwrap() {
        let now = admin.send("GET", &format!("/api/v1/{route}"), "").is(200).json();
        let now = leaves(&now, String::new());
        assert_eq!(
            leaves(then, String::new()).into_iter().find(|leaf| !now.contains(leaf)),
            None,
            "{route}"
        );
    }
    admin.cli("verify").ok();
    admin.cli(&format!("audit verify --checkpoint {}", fixture.join("audit.jsonl").display())).ok();
    admin.cli("secrets prove dev/a --retired").exits(2).says("version 2");
    Browser::signed_in(&admin).open("/ui/secrets").says("and 1 now");
    admin.write("dev/new", &state(1)).is(200);
}

fn a_frozen_database_opens_whole(db: Db) {
    for format in formats() {
        let server = super::server(db);
        let fixture = format.join(if db == Db::Sqlite { "sqlite" } else { "postgres" });
        let content =
            zstd::decode_all(&*std::fs::read(fixture.join("database.zst")).unwrap()).unwrap();
        match &server.database {
            Database::Sqlite(file) => std::fs::create_dir(server.data(""))
                .and_then(|()| std::fs::write(file, content))
                .unwrap(),
            Database::Postgres { url, .. } => drop(
                finish_with_input(
                    isolated(tool("postgresql/bin/psql")).args(["-v", "ON_ERROR_STOP=1", url]),
                    &content,
                )
                .ok(),
            ),
        }
        assert_whole(server, &fixture);
    }
}

fn assert_restores_whole(server: Server, fixture: &Path) {
    let backup = fixture.join("backup");
    let line = format!("backup restore {} --data data --config statekeep.hcl", backup.display());
    finish(&mut server.beside(&line)).ok();
    assert_whole(server, fixture);
}

fn each_frozen_backup_restores_whole(db: Db) {
    for fixture in
        formats().iter().flat_map(|format| ["sqlite", "postgres"].map(|name| format.join(name)))
    {
        assert_restores_whole(super::server(db), &fixture);
    }
}

fn an_older_backup_restores_where_a_start_was_refused(db: Db) {
    let server = super::server(db);
    std::fs::create_dir(server.data("")).unwrap();
    std::fs::write(server.data("store.id"), "0".repeat(32)).unwrap();
    if db == Db::Sqlite {
        std::fs::write(server.data("statekeep.db"), "").unwrap();
    }
    finish(&mut server.command()).exits(1);
    std::fs::remove_file(server.data("store.id")).unwrap();
    assert_restores_whole(server, &formats()[0].join("sqlite"));
}

#[test]
fn a_frozen_audit_export_verifies_with_no_server() {
    for fixture in formats().iter().map(|format| format.join("sqlite")) {
        let key = text(&json_in(fixture.join("answers.json"))["audit/public-key"]["public_key"]);
        finish(
            statekeep(&format!("audit verify audit.jsonl --public-key {key}")).current_dir(fixture),
        )
        .ok();
    }
}

#[tokio::test]
async fn a_frozen_envelope_opens() {
    for format in formats() {
        let frozen = json_in(format.join("envelope.json"));
        let folder = tempfile::tempdir().unwrap();
        let bytes = |name: &str| hex::decode(text(&frozen[name])).unwrap();
        let store_key = root_keys(folder.path())
            .open(&RootWrapped { root_key: text(&frozen["root_key"]), bytes: bytes("store_key") })
            .await
            .unwrap();
        let key = StateKey::open(&store_key, &bytes("state_key"), SLOT.path)
            .unwrap()
            .open_content_key(&bytes("content_key"), SLOT)
            .unwrap();
        let envelope =
            Envelope { kind: Kind::State, id: text(&frozen["id"]), chunks: vec![bytes("chunk")] };
        let content = text(&frozen["content"]);
        assert_eq!(envelope.open(&key, content.len()).unwrap(), content.as_bytes());
    }
}

#[test]
fn a_backup_with_any_change_is_refused_and_restores_nothing() {
    let whole = std::fs::read(formats()[0].join("sqlite/backup")).unwrap();
    let mut random = fastrand::Rng::with_seed(1);
    for case in 0..60 {
        let server = super::server(Db::Sqlite);
        let mut archive = whole.clone();
        let at = random.usize(..if case % 2 == 0 { 900 } else { archive.len() - 32 });
        match case % 3 {
            0 => archive[at] ^= 1 << random.u8(..8),
            1 => drop(archive.drain(at..at + random.usize(1..32))),
            _ => archive[at..at + 4].iter_mut().for_each(|byte| *byte = !*byte),
        }
        // With its checksum made right again, so that the readers behind that get to see it.
        let end = archive.len() - 32;
        let mut checksum = statekeep_seal::Checksum::default();
        checksum.add(&archive[..end]);
        archive[end..].copy_from_slice(&checksum.so_far());
        std::fs::write(server.file("b"), archive).unwrap();
        let refused =
            finish(&mut server.beside("backup restore b --data data --config statekeep.hcl"))
                .exits(1);
        assert!(
            !refused.stderr.contains("panicked") && !server.data("admin.token").exists(),
            "case {case}"
        );
    }
}
