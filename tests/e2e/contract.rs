//! What the store promises, on either database.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use crate::support::*;

on_both_databases!(
    a_read_returns_the_bytes_that_were_written,
    a_lock_belongs_to_its_id_and_principal,
    a_refused_write_is_kept_once,
    one_of_many_racers_gets_the_lock,
    one_of_many_racers_writes_a_serial,
    lists_are_paged_in_byte_order,
);

/// On PostgreSQL the callers are spread over two replicas.
fn racers(db: Db) -> (Vec<Server>, Vec<Caller>) {
    let mut servers = vec![Server::start(db)];
    if db == Db::Postgres {
        servers.push(servers[0].replica(""));
    }
    let racer = |n: usize| {
        let token = servers[0].token(&format!("racer-{n}"), "write:**").token;
        Caller::new(&servers[n % servers.len()].url, &token)
    };
    let callers = (0..8).map(racer).collect();
    (servers, callers)
}

fn race<T: Send>(callers: &[Caller], run: impl Fn(usize, &Caller) -> T + Sync) -> Vec<T> {
    let start = &Barrier::new(callers.len());
    let run = &run;
    std::thread::scope(|scope| {
        let spawn = |(n, caller)| {
            scope.spawn(move || {
                start.wait();
                run(n, caller)
            })
        };
        let threads: Vec<_> = callers.iter().enumerate().map(spawn).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn a_read_returns_the_bytes_that_were_written(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    admin.read("a/b").is(404);
    let states = [
        r#"{"version":3,"serial":0,"lineage":"one","modules":[]}"#.into(),
        "\r\n{ \"lineage\":\"one\",\t\"serial\" : 2, \"version\":4, \"x\":\"\\u003c\\u0000é\", \"n\":1.50}\r\n".into(),
        r#"{"serial":5,"lineage":"one","meta":{},"encrypted_data":"AAAA","encryption_version":"v0"}"#.into(),
        noisy_state(9, 5_000_000),
        r#"{"version":5,"serial":9223372036854775807,"lineage":"one"}"#.into(),
    ];
    for state in &states {
        admin.write("a/b", state).is(200);
        admin.write("a/b", state).is(200);
        assert!(admin.read("a/b").is(200).body == *state);
    }
    assert_eq!(admin.serials("a/b"), json!([0, 2, 5, 9, i64::MAX]));
    for (number, state) in (1..).zip(&states) {
        assert!(admin.cli(&format!("state get a/b --version {number}")).ok().stdout == *state);
    }
    admin.cli("state restore a/b --version 2 --reason r --yes").ok().says("with serial 10");
    admin.read("A/b").is(404);
}

fn a_lock_belongs_to_its_id_and_principal(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let ours = server.token("ours", "write:a");
    let theirs = server.token("theirs", "write:a");
    ours.lock("a", "one", APPLY).is(200);
    ours.lock("a", "one", APPLY).is(200);
    ours.lock("a", "two", APPLY).is(423);
    let conflict = theirs.lock("a", "one", APPLY).is(423).json();
    assert_has(conflict["ID"].as_str().unwrap(), "one held by ours");
    for (caller, id) in [(&theirs, "one"), (&admin, "one"), (&ours, "unknown")] {
        caller.unlock("a", id).is(423);
    }
    assert_eq!(each(&admin.json("lock list")["locks"], "holder"), json!(["ours"]));
    ours.read("a").is(404);

    ours.unlock("a", "one").is(200);
    ours.lock("a", "one", APPLY).is(423).says("has ended");
    theirs.lock("a", "three", PLAN).is(200);
    ours.unlock("a", "one").is(200);
    assert_eq!(admin.lock_id("a").unwrap(), "three");

    let opentofu_force =
        |id| json!({"ID": id, "Operation": "", "Created": "0001-01-01T00:00:00Z"}).to_string();
    theirs.send("UNLOCK", "/state/a", &opentofu_force("three")).is(403);
    admin.send("UNLOCK", "/state/a", &opentofu_force("mistyped")).is(423);
    admin.send("UNLOCK", "/state/a", &opentofu_force("three held by theirs")).is(200);
    theirs.lock("a", "three", PLAN).is(423);
    assert_eq!(admin.json("lock list"), json!({"locks": []}));
}

fn a_refused_write_is_kept_once(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let ours = server.token("ours", "write:a");
    let theirs = server.token("theirs", "write:a");
    ours.write("a", &state(5)).is(200);
    ours.lock("a", "held", APPLY).is(200);
    let refused = [
        (&ours, "a?ID=held", state(4), "stale_serial"),
        (&ours, "a?ID=held", state_of("one", 5, &["b"]), "stale_serial"),
        (&ours, "a?ID=held", state_of("two", 6, &["a"]), "other_lineage"),
        (&ours, "a", state(7), "not_lock_holder"),
        (&theirs, "a?ID=held", state(8), "not_lock_holder"),
    ];
    for (caller, target, state, cause) in refused.iter().chain(&refused) {
        caller.write(target, state).is(409).says(cause);
    }
    admin.force_unlock("a").is(200);
    ours.write("a?ID=held", &state(9)).is(409).says("lock_ended");

    assert_eq!(admin.read("a").body, state(5));
    let writes = &admin.json("quarantine list a")["writes"];
    assert_eq!(each(writes, "serial"), json!([4, 5, 6, 7, 8, 9]));
    assert_eq!(
        (&writes[4]["author"], &writes[4]["cause"]),
        (&json!("theirs"), &json!("not_lock_holder"))
    );
    for (id, (_, _, state, _)) in (1..).zip(&refused) {
        assert_eq!(admin.cli(&format!("quarantine get a {id}")).ok().stdout, *state);
    }
}

fn one_of_many_racers_gets_the_lock(db: Db) {
    let (servers, callers) = racers(db);
    for round in 0..15 {
        // A new path each time, so that creating its row is part of the race.
        let path = format!("new/{round}");
        let mut statuses =
            race(&callers, |n, caller| caller.lock(&path, &format!("id-{n}"), APPLY).status);
        statuses.sort_unstable();
        assert_eq!(statuses, [200, 423, 423, 423, 423, 423, 423, 423]);
    }

    // Each of two counters loses no update, while batches mix both paths.
    let inside = [AtomicBool::new(false), AtomicBool::new(false)];
    race(&callers, |n, caller| {
        for turn in 0..6 {
            let which = (n / 2 + turn) % 2;
            let id = format!("{n}-{turn}");
            let path = format!("counter/{which}");
            wait_for("the lock", || match caller.lock(&path, &id, APPLY) {
                Reply { status: 200, .. } => true,
                refused => refused.is(423).body.is_empty(),
            });
            assert!(!inside[which].swap(true, SeqCst), "two holders");
            let read = caller.read(&path);
            let serial =
                if read.status == 404 { 0 } else { read.json()["serial"].as_i64().unwrap() };
            caller.write(&format!("{path}?ID={id}"), &state(serial + 1)).is(200);
            inside[which].store(false, SeqCst);
            caller.unlock(&path, &id).is(200);
        }
    });
    let admin = servers[0].admin();
    assert_eq!(each(&admin.json("state list counter/*")["states"], "serial"), json!([24, 24]));
    admin.cli("audit verify").ok();
}

fn one_of_many_racers_writes_a_serial(db: Db) {
    let (servers, callers) = racers(db);
    let version_by = |n: usize, serial| state_of("one", serial, &[&format!("by-{n}")]);
    for serial in 1..=10 {
        let statuses = race(&callers, |n, caller| caller.write("a", &version_by(n, serial)).status);
        assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 7);
        let winner = statuses.iter().position(|status| *status == 200).unwrap();
        assert_eq!(callers[0].read("a").body, version_by(winner, serial));
    }
    let report = servers[0].admin().json("verify");
    assert_eq!((&report["versions"], &report["quarantined"]), (&json!(10), &json!(70)));
}

fn lists_are_paged_in_byte_order(db: Db) {
    let server = Server::in_process(db, "");
    let admin = server.admin();
    let paths = ["B/x", "a-b/x", "a.b/x", "a/x", "a/y", "a/y/z", "a_b/x", "b/x"];
    for path in paths.iter().rev() {
        for serial in [2, 3, 1, 0] {
            admin.write(path, &state(serial));
        }
        admin.lock(path, "held", APPLY).is(200);
    }
    let (narrow, _) = (server.token("Narrow", "audit:*/x"), server.token("other", "read:a"));
    let follow = |caller: &Caller, route: &str, list: &str, key: &str| {
        let mut found = Vec::new();
        let mut after = None;
        loop {
            let request = caller
                .request("GET", &format!("/api/v1/{route}"))
                .query(&[("limit", Some("1")), ("after", after.as_deref())]);
            let page = Reply::to(request).is(200).json();
            found.extend(each(&page[list], key).as_array().unwrap().clone());
            after = page["next"].as_str().map(String::from);
            if after.is_none() {
                return json!(found);
            }
        }
    };
    assert_eq!(follow(&admin, "states", "states", "path"), json!(paths));
    assert_eq!(
        follow(&admin, "states?path=a/**", "states", "path"),
        json!(["a/x", "a/y", "a/y/z"])
    );
    assert_eq!(
        follow(&narrow, "locks", "locks", "path"),
        json!(["B/x", "a-b/x", "a.b/x", "a/x", "a_b/x", "b/x"])
    );
    assert_eq!(follow(&admin, "quarantine?path=a/*", "writes", "id"), json!([1, 2, 1, 2]));
    assert_eq!(follow(&admin, "states/versions?path=a/x", "versions", "version"), json!([2, 1]));
    assert_eq!(follow(&admin, "tokens", "tokens", "name"), json!(["Narrow", "admin", "other"]));
    let checked = follow(&admin, "verify", "checks", "versions");
    assert_eq!(checked.as_array().unwrap().iter().map(|n| n.as_i64().unwrap()).sum::<i64>(), 16);
    assert_eq!(each(&admin.json("state history a/x --limit 1")["versions"], "version"), json!([2]));
}
