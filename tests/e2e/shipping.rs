//! The audit log, off the machine.

use std::fs;

use nix::sys::signal::Signal;

use crate::support::*;

on_both_databases!(every_sink_gets_one_verifiable_log_across_a_kill);

fn every_sink_gets_one_verifiable_log_across_a_kill(db: Db) {
    let inbox = Inbox::start();
    inbox.answer(500);
    let sink = |name, target| format!("audit_sink \"{name}\" {{\n{target}\nevery = \"1s\"\n}}\n");
    let config = sink("disk", "file = \"audit.jsonl\"".into())
        + &sink("siem", format!("url = \"{}/log\"", inbox.url));
    let mut server = Server::with_config(db, &config);
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    wait_for("a failed attempt", || !inbox.requests().is_empty());
    admin.write("a", &state(2)).is(200);
    server.down(Signal::SIGKILL);
    inbox.answer(200);
    server.up();
    admin.write("a", &state(3)).is(200);
    wait_for("the log to be shipped", || {
        admin.send("GET", "/metrics", "").body.contains("unshipped_events 0")
    });

    let key = admin.cli("audit public-key").ok().stdout;
    server.stop();
    let refused = inbox.requests()[0].1.body.clone();
    assert_eq!(inbox.bodies("/log")[0], refused);
    fs::write(server.file("posted.jsonl"), inbox.bodies("/log").concat()).unwrap();
    for file in ["audit.jsonl", "posted.jsonl"] {
        finish(&mut server.beside(&format!("audit verify {file} --public-key {key}"))).ok();
        assert_eq!(
            fs::read_to_string(server.file(file)).unwrap().matches("state.write").count(),
            3
        );
    }
}

#[test]
fn a_kept_checkpoint_exposes_a_database_that_was_put_back() {
    let mut server = Server::start(Db::Sqlite);
    let admin = server.admin();
    server.stop();
    fs::copy(server.data("statekeep.db"), server.file("earlier.db")).unwrap();
    server.up();
    (1..=5).for_each(|serial| drop(admin.write("a", &state(serial)).is(200)));
    let kept = server.file("kept.jsonl");
    fs::write(&kept, admin.cli("audit export").ok().stdout.lines().last().unwrap()).unwrap();
    let verify = format!("audit verify --checkpoint {}", kept.display());
    admin.cli(&verify).ok();

    server.stop();
    fs::copy(server.file("earlier.db"), server.data("statekeep.db")).unwrap();
    server.up();
    admin.cli("audit verify").ok();
    admin.cli(&verify).exits(2).says("rolled back").says("it now ends at event");
    (1..=9).for_each(|serial| drop(admin.write("b", &state(serial)).is(200)));
    admin.cli(&verify).exits(2).says("another event has that number now");

    Server::start(Db::Sqlite).admin().cli(&verify).exits(2).says("not signed by this key");
    fs::write(&kept, "{\"checkpoint\":{\"seq\":").unwrap();
    admin.cli(&verify).exits(2).says("was edited or cut");
    fs::write(&kept, "{}").unwrap();
    admin.cli(&verify).fails("holds no checkpoint");
}
