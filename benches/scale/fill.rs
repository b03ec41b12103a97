//! A store of a given size.

use serde_json::{Value, json};
use statekeep_api::{Event, Time, chain};
use statekeep_db::{Single, Transaction, insert, sql};

use crate::common::support::*;

const WRITERS: usize = 16;
const VERSIONS_EACH: i64 = 10;
const EVENTS_EACH: i64 = 100;

/// In folders of 100, or of 10 in a small store.
pub fn path(number: usize, states: usize) -> String {
    let folders = states.isqrt();
    format!("team{}/stack{}", number % folders, number / folders)
}

/// Each has a secret, and one in ten reads the first of its folder.
fn content(number: usize, states: usize, serial: i64) -> String {
    let upstream = format!("https://example.com/outputs/{}", path(number % states.isqrt(), states));
    let mut resources = vec![(
        "aws_db_instance",
        json!({"id": "db", "password": format!("Pw-{number}-7f3a9c1e5b")}),
    )];
    if (number / states.isqrt()) % 10 == 1 {
        resources
            .push(("terraform_remote_state", json!({"config": {"value": {"address": upstream}}})));
    }
    state_with(serial, &resources)
}

async fn append_events(
    tx: &mut Transaction,
    states: usize,
    last: i64,
) -> statekeep_server::Result<()> {
    let Single::<i64>(first) = sql("SELECT seq AS value FROM audit_head").one(tx).await?;
    let Single::<String>(mut prev) = sql("SELECT hash AS value FROM audit_head").one(tx).await?;
    if last <= first {
        return Ok(());
    }
    for seq in first + 1..=last {
        let action = ["lock.acquire", "state.read", "lock.release"][seq as usize % 3];
        let actor = format!("job{}", seq / 3 % 20);
        let path = path(seq as usize / 3 % states, states);
        let event: Value = json!({"seq": seq, "time": Time::now(), "action": action, "outcome": "ok", "actor": actor,
            "principal": format!("token:{actor}"), "source": "10.0.0.1", "path": path, "details": {}, "prev": prev});
        let event: Event = serde_json::from_value(event)?;
        let body = serde_json::to_string(&event)?;
        prev = chain::hash(&body);
        let row = vec![
            ("seq", seq.into()),
            ("time", event.time.into()),
            ("action", action.into()),
            ("outcome", "ok".into()),
            ("actor", actor.into()),
            ("principal", event.principal.into()),
            ("path", path.into()),
            ("body", body.into()),
            ("hash", (&prev).into()),
        ];
        insert("audit_events", row).execute(tx).await?;
    }
    sql("UPDATE audit_head SET seq = $1, hash = $2").bind(last).bind(prev).execute(tx).await?;
    sql("UPDATE cursors SET position = $1").bind(last).execute(tx).await.map(drop)
}

/// Versions go through the API. The log is then lengthened in the database, with a valid chain.
pub fn server(states: usize) -> Server {
    let mut server = Server::start(Db::Sqlite);
    let admin = server.admin();
    std::thread::scope(|threads| {
        for writer in 0..WRITERS {
            let admin = &admin;
            threads.spawn(move || {
                let http = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
                for (number, serial) in (writer..states)
                    .step_by(WRITERS)
                    .flat_map(|n| (1..=VERSIONS_EACH).map(move |serial| (n, serial)))
                {
                    let request =
                        http.post(format!("{}/state/{}", admin.url, path(number, states)));
                    Reply::to(
                        request.bearer_auth(&admin.token).body(content(number, states, serial)),
                    )
                    .is(200);
                }
            });
        }
    });
    // These finish the scans and alerts, which would otherwise be timed.
    for folder in 0..states.isqrt() {
        admin.cli(&format!("secrets list 'team{folder}/*'")).ok();
    }
    admin.cli("alerts list --limit 1").ok();
    server.stop();
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let store = server.database.open().await;
        store
            .change("", |tx| Box::pin(sql("DELETE FROM jobs WHERE kind = 'scan'").execute(tx)))
            .await
            .unwrap();
        for part in 1..=10 {
            let last = states as i64 * EVENTS_EACH * part / 10;
            store.change("", move |tx| Box::pin(append_events(tx, states, last))).await.unwrap();
        }
        store.close().await;
    });
    server.up();
    server
}
