//! `secrets purge` and `secrets prove`.

use base64::prelude::{BASE64_STANDARD, Engine};
use nix::sys::signal::Signal;
use serde_json::json;
use statekeep_db::{Single, sql};

use crate::secrets::holding;
use crate::support::*;

const PURGE: &str = "secrets purge a --retired --reason leaked --yes";
const PROVE: &str = "secrets prove a --retired";

on_both_databases!(
    a_purge_clears_history_and_the_proof_notices_a_survivor,
    a_purge_that_is_killed_finishes_by_itself
);

fn a_purge_clears_history_and_the_proof_notices_a_survivor(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let old = password();
    let new = password();
    let hidden = |serial, secret: &str| {
        state_with(
            serial,
            &[("thing", json!({"blob": BASE64_STANDARD.encode(format!("say {secret} twice"))}))],
        )
    };
    // The first copy comes before anything shows it to be a secret.
    for state in [hidden(1, &old), holding(2, &old), state(3), holding(4, &new)] {
        admin.write("a", &state).is(200);
    }
    admin.write("a", &holding(0, &old)).is(409);
    admin.write("b", &holding(1, &old)).is(200);
    let id_of = |status: &str| {
        admin.json("secrets list a")["secrets"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["status"] == status)
            .unwrap()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    admin
        .cli(&format!("secrets purge a --secret {} --reason r --yes", id_of("live")))
        .fails("still in the current version");
    // The quarantined write may be the only copy of a live value, so a person decides on it first.
    admin.cli(PURGE).ok().says("Leaving 1 secret that a quarantined write holds");
    assert_eq!(admin.cli("quarantine get a 1").ok().stdout, holding(0, &old));
    let named = format!("a --secret {}", id_of("quarantined"));
    admin.cli(&format!("secrets purge {named} --reason r")).fails("pass --yes");
    let found = admin.cli(&format!("secrets prove {named} --format json")).exits(2).json();
    assert_eq!(each(&found["found"], "version"), json!([1, 2, null]));

    assert_eq!(admin.json(&format!("secrets purge {named} --reason r --yes"))["rewritten"], 3);
    let gone = format!("statekeep-purged-{}", id_of("purged"));
    for (number, expected) in
        (1..).zip([hidden(1, &gone), holding(2, &gone), state(3), holding(4, &new)])
    {
        assert_eq!(admin.cli(&format!("state get a --version {number}")).ok().stdout, expected);
    }
    assert_eq!(admin.cli("quarantine get a 1").ok().stdout, holding(0, &gone));
    let marks = each(&admin.json("state history a")["versions"], "purged_at");
    assert_eq!(
        marks.as_array().unwrap().iter().map(|time| time.is_string()).collect::<Vec<_>>(),
        [true, true, false, false]
    );
    admin.cli("verify").ok();
    admin.cli("audit verify").ok();

    admin.cli("secrets list b").ok();
    let proof = admin.json(PROVE);
    assert_eq!(
        (&proof["remaining"][0]["status"], &proof["elsewhere"]),
        (&json!("live"), &json!(["b"]))
    );
    assert_eq!(proof["out_of_reach"].to_string().contains("WAL"), db == Db::Postgres);
    let file = server.folder.path().join("proof.json");
    let key = admin.cli("audit public-key").ok().stdout;
    for (saved, code) in [
        (format!("{proof:#}"), 0),
        (proof.to_string().replace("\"versions\":4", "\"versions\":5"), 2),
    ] {
        std::fs::write(&file, saved).unwrap();
        finish(&mut statekeep(&format!(
            "secrets verify-proof {} --public-key {key}",
            file.display()
        )))
        .exits(code);
    }

    // A copy that the detector alone would not notice: in the current version, then in an old one.
    admin.write("a", &hidden(5, &old)).is(200);
    admin.cli(PROVE).exits(2).says("version 5 still holds");
    admin.write("a", &state(6)).is(200);
    admin.cli("secrets list a").ok();
    admin.cli(PROVE).exits(2).says("version 5 still holds");
    admin.cli(PURGE).ok();
    admin.cli(PROVE).ok();
}

#[tokio::main(flavor = "current_thread")]
async fn wrapped_keys(database: &Database) -> Vec<Vec<u8>> {
    let store = database.open().await;
    let query = sql("SELECT wrapped_key AS value FROM states WHERE path = 'a' UNION ALL
                     SELECT wrapped_key FROM versions WHERE path = 'a' UNION ALL
                     SELECT wrapped_key FROM quarantine WHERE path = 'a'");
    let keys = query.all(&mut store.read().await.unwrap()).await.unwrap();
    store.close().await;
    keys.into_iter().map(|Single(key)| key).collect()
}

#[test]
fn the_old_keys_are_in_no_file() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    // Enough rows around them for pages to split, and rows to move.
    for serial in 1..=120 {
        admin.write("a", &holding(serial, &password())).is(200);
        admin.write(&format!("other/{serial}"), &state(1)).is(200);
    }
    admin.write("a", &holding(0, &password())).is(409);
    let old = wrapped_keys(&server.database);
    let in_files = || {
        // Read by another process: closing the file here would drop this one's SQLite locks.
        let bytes = isolated("sh")
            .args(["-c", "cat *"])
            .current_dir(server.data(""))
            .output()
            .unwrap()
            .stdout;
        let starts: std::collections::HashSet<&[u8]> = bytes.windows(16).collect();
        old.iter().filter(|key| starts.contains(&key[13..29])).count()
    };
    assert_eq!(in_files(), 122);
    admin.cli(PURGE).ok();
    assert_eq!(in_files(), 0);
    admin.cli("verify").ok().says("240 versions");
    admin.write("a", &state(121)).is(200);
}

fn a_purge_that_is_killed_finishes_by_itself(db: Db) {
    let mut server = Server::start(db);
    let admin = server.admin();
    let secret = password();
    let bulky = |serial, secret: &str| {
        state_with(
            serial,
            &[
                ("random_password", json!({"result": secret})),
                ("thing", json!({"list": vec!["some text"; 2000]})),
            ],
        )
    };
    for serial in 1..=60 {
        admin.write("a", &bulky(serial, &secret)).is(200);
    }
    admin.write("a", &state(61)).is(200);
    let rewrites = || {
        admin.send("GET", "/api/v1/audit/events?action=rewrite", "").json()["events"]
            .as_array()
            .unwrap()
            .len()
    };
    let purging = Running::start(&mut admin.command(PURGE));
    wait_for("the purge to begin", || rewrites() > 0);
    server.down(Signal::SIGKILL);
    purging.finish().exits(1);
    assert!(
        server.database.execute(sql("UPDATE versions SET path = path WHERE purged_at IS NULL")) > 1,
        "it was over too soon"
    );

    server.up();
    admin.cli("verify").ok();
    wait_for("the purge to end", || {
        admin.json("audit list --action secrets.purged")["events"] != json!([])
    });
    assert_eq!(rewrites(), 60);
    let gone =
        format!("statekeep-purged-{}", admin.json(PROVE)["searched_for"][0].as_str().unwrap());
    for serial in [1, 30, 60] {
        assert!(
            admin.cli(&format!("state get a --version {serial}")).ok().stdout
                == bulky(serial, &gone)
        );
    }
    admin.cli("verify").ok();
    admin.cli("audit verify").ok();
}
