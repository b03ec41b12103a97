//! How backup, restore and rotation grow with the number of versions. Start it with `scripts/bench`.

// It drives the product with the tests' helpers, which fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod common;

use std::io::{Write, stdout};

use common::support::*;
use common::{measure, peak_megabytes};
use statekeep_formats::state::with_serial;

const PATHS: i64 = 50;
const SQLITE_BACKUP: &str = "import sqlite3
sqlite3.connect('data/statekeep.db').backup(sqlite3.connect('copy.db'))";

/// On a server that has just started, whose memory is what counts.
fn measure_server(server: &mut Server, line: &str) -> (f64, f64) {
    server.restart_with("");
    let (seconds, _) = measure(server.admin().command(line).current_dir(&server.folder));
    (seconds, peak_megabytes(server.process()).unwrap())
}

fn main() -> anyhow::Result<()> {
    let mut out = stdout();
    let state = common::make_state(0.1)?;
    writeln!(
        out,
        "| Versions | Work | Time | Per version | Against SQLite's copy | Peak memory |\n|---|---|---|---|---|---|"
    )?;
    for versions in [2500, 5000, 10_000] {
        let mut server = Server::start(Db::Sqlite);
        let admin = server.admin();
        for number in 0..versions {
            let content = String::from_utf8(with_serial(&state, number + 1000)?)?;
            admin.write(&format!("stack/{}", number % PATHS), &content).is(200);
        }
        // These finish the scans and alerts, which would otherwise be timed.
        admin.cli("secrets list").ok();
        admin.cli("alerts list").ok();

        let (copy, _) =
            measure(isolated("python3").args(["-c", SQLITE_BACKUP]).current_dir(&server.folder));
        let restore = "backup restore b --data restored --key-file data/root.key";
        let rows = [
            ("Backup", measure_server(&mut server, "backup create b")),
            ("Restore", measure(&mut server.beside(restore))),
            ("Rehearsal", measure_server(&mut server, "backup verify b")),
            ("Rotation", measure_server(&mut server, "key rotate")),
            ("Re-encryption", measure_server(&mut server, "key rotate --reencrypt")),
        ];
        for (work, (seconds, memory)) in rows {
            let each = seconds * 1000.0 / versions as f64;
            writeln!(
                out,
                "| {versions} | {work} | {seconds:.1} s | {each:.2} ms | {:.1} | {memory:.0} MB |",
                seconds / copy
            )?;
        }
    }
    Ok(())
}
