//! SIGKILL in the middle of concurrent writes.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

const KILLS: usize = 25;
const WRITERS: usize = 6;

on_both_databases!(nothing_acknowledged_is_lost);

/// Repeats a request until it is answered, as clients do.
fn insist(caller: &Caller, method: &str, route: &str, body: &str, cut: &AtomicUsize) {
    wait_for("an answer", || match caller.request(method, route).body(body.to_owned()).send() {
        Ok(response) => {
            assert_eq!(response.status(), 200, "{method} {route}");
            true
        }
        Err(error) => {
            cut.fetch_add(usize::from(!error.is_connect()), SeqCst);
            false
        }
    });
}

fn nothing_acknowledged_is_lost(db: Db) {
    let mut server = Server::start(db);
    let admin = server.admin();
    admin.lock("parked", "parked", APPLY).is(200);
    let done = AtomicBool::new(false);
    let cut = AtomicUsize::new(0);
    let acknowledged: [Mutex<Vec<String>>; WRITERS] = Default::default();
    let total = || acknowledged.iter().map(|states| states.lock().unwrap().len()).sum::<usize>();

    std::thread::scope(|scope| {
        for (writer, states) in acknowledged.iter().enumerate() {
            let admin = &admin;
            let done = &done;
            let cut = &cut;
            scope.spawn(move || {
                let route = format!("/state/writer/{writer}");
                for serial in (1..).take_while(|_| !done.load(SeqCst)) {
                    let lock = lock_info(&format!("id-{serial}"), APPLY);
                    let state = noisy_state(serial, writer * 20_000);
                    insist(admin, "LOCK", &route, &lock, cut);
                    // Had a kill lost the lock, this would go to quarantine.
                    insist(admin, "POST", &format!("{route}?ID=id-{serial}"), &state, cut);
                    states.lock().unwrap().push(state);
                    insist(admin, "UNLOCK", &route, &lock, cut);
                }
            });
        }
        for kill in 0..KILLS {
            let before = total();
            wait_for("writes to go on", || total() >= before + WRITERS);
            std::thread::sleep(Duration::from_millis(kill as u64 * 7 % 31));
            server.down(Signal::SIGKILL);
            server.up();
            assert_eq!(admin.lock_id("parked").as_deref(), Some("parked"));
        }
        done.store(true, SeqCst);
    });

    assert!(cut.load(SeqCst) >= KILLS / 2, "the kills must land in the middle of requests");
    for (writer, states) in acknowledged.into_iter().enumerate() {
        let path = format!("writer/{writer}");
        let states = states.into_inner().unwrap();
        let numbers: Value = (1..=states.len()).collect();
        assert_eq!(admin.serials(&path), numbers);
        let events = admin.json(&format!("audit list --path {path} --action state.write"));
        assert_eq!(each(&events["events"], "version"), numbers);
        for (number, state) in (1..).zip(states) {
            let route = format!("/api/v1/states/content?path={path}&version={number}");
            assert!(admin.send("GET", &route, "").is(200).body == state, "{route}");
        }
    }
    assert_eq!(each(&admin.json("lock list")["locks"], "path"), json!(["parked"]));
    assert_eq!(admin.json("verify")["quarantined"], 0);
    admin.cli("audit verify").ok();
}
