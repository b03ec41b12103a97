//! Pages and cycles on a large store, beside a small and an empty one. Start it with `scripts/bench`.

// It drives the product with the tests' helpers, which fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

#[path = "../common/mod.rs"]
mod common;
mod fill;

use std::io::{Write, stdout};

use common::in_turns;
use common::support::*;
use statekeep_formats::state::with_serial;

const SIZES: [usize; 2] = [100, 10_000];

fn pages(servers: &[Server; 2]) -> anyhow::Result<()> {
    let mut out = stdout();
    let mut everywhere = servers.each_ref().map(|server| Browser::signed_in(&server.admin()));
    let mut in_folder = servers
        .each_ref()
        .map(|server| Browser::signed_in(&server.token("team", "audit:team9/**")));
    let early = servers.each_ref().map(|server| {
        text(&server.admin().send("GET", "/api/v1/audit/events?after=500&limit=1", "").json()["events"][0]["time"])
    });
    writeln!(out, "| Page | 100 states | 10,000 states | Time ratio |\n|---|---|---|---|")?;
    for (name, address) in [
        ("Overview", ""),
        ("Overview, with a role on one folder", ""),
        ("A folder", "?folder=team9"),
        ("A search of paths", "?find=team9/stack9"),
        ("A state", "state?path=team1/stack1"),
        ("Its history", "state/history?path=team1/stack1"),
        ("Its secrets", "state/secrets?path=team1/stack1"),
        ("Secrets", "secrets"),
        ("Alerts", "alerts"),
        ("Health", "health"),
        ("Audit", "audit"),
        ("Audit, with a role on one folder", "audit"),
        ("Audit by path", "audit?path=team2/stack2"),
        ("Audit by folder", "audit?path=team9/**"),
        ("Audit by actor", "audit?actor=job7"),
        ("Audit by a rare action", "audit?action=token"),
        ("Audit by outcome", "audit?outcome=denied"),
        ("Audit until an early time", "audit?until=EARLY"),
    ] {
        let browsers = if name.contains("role") { &mut in_folder } else { &mut everywhere };
        let [small, large] = in_turns(41, |side, _| {
            browsers[side].open(&format!("/ui/{}", address.replace("EARLY", &early[side]))).is(200);
        });
        writeln!(out, "| {name} | {small:.1} ms | {large:.1} ms | {:.2} |", large / small)?;
    }
    Ok(())
}

fn cycles(servers: [&Server; 2]) -> anyhow::Result<()> {
    let state = common::make_state(0.1)?;
    let admins = servers.map(Server::admin);
    let versions = Vec::from_iter(
        (0..=500).map(|serial| String::from_utf8(with_serial(&state, serial).unwrap()).unwrap()),
    );
    let [empty, large] = in_turns(500, |side, round| {
        let admin = &admins[side];
        let id = round.to_string();
        admin.lock("team5/new", &id, APPLY).is(200);
        admin.read("team5/new");
        admin.write(&format!("team5/new?ID={id}"), &versions[round as usize]).is(200);
        admin.unlock("team5/new", &id).is(200);
    });
    let heading = "| Cycle | Empty store | 10,000 states | Time ratio |\n|---|---|---|---|";
    Ok(writeln!(
        stdout(),
        "\n{heading}\n| 0.1 MB | {empty:.2} ms | {large:.2} ms | {:.2} |",
        large / empty
    )?)
}

fn main() -> anyhow::Result<()> {
    let servers = SIZES.map(fill::server);
    pages(&servers)?;
    cycles([&Server::start(Db::Sqlite), &servers[1]])
}
