//! The two promises: what a release stored still opens, and what a program uses is still there.

mod freeze;
mod interface;
mod stored;

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::*;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/frozen")
}

/// The fixtures' root key is no secret: it is the hash of this name.
fn write_root_key(file: &Path) {
    std::fs::write(file, statekeep_seal::sha256_hex(b"statekeep's frozen fixtures")).unwrap();
}

fn server(db: Db) -> Server {
    let mut server = Server::new(db);
    write_root_key(&server.file("root.key"));
    server.configure(&format!("key \"file\" {{ path = \"root.key\" }}\n{}", Team::config("")));
    server
}

/// Each leaf as `.key[0].key`, with its value.
fn leaves(value: &Value, at: String) -> Vec<(String, &Value)> {
    match value {
        Value::Object(members) if !members.is_empty() => {
            members.iter().flat_map(|(key, it)| leaves(it, format!("{at}.{key}"))).collect()
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().flat_map(|(n, it)| leaves(it, format!("{at}[{n}]"))).collect()
        }
        leaf => vec![(at, leaf)],
    }
}
