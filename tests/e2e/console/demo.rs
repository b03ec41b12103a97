//! The demo, and every page of it in a real browser.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::crawl;
use crate::support::*;

with_tools!(every_page_fits_its_screen_and_passes_axe);

fn start(temporary: &Path) -> (Running, Value, Caller) {
    let mut command = statekeep("demo --format json");
    // It needs no other program, and must keep off a database that the environment names.
    command
        .env("PATH", "")
        .env("TMPDIR", temporary)
        .env("STATEKEEP_DATABASE_URL", "postgres://127.0.0.1:1/real");
    let mut demo = Running::start(&mut command);
    demo.wait_until_it_says("\n}");
    let facts: Value = serde_json::from_str(&demo.stdout()).unwrap();
    let visitor = Caller::new(&text(&facts["url"]), &text(&facts["token"]));
    (demo, facts, visitor)
}

#[test]
fn it_has_the_whole_story_marked_as_an_example_and_leaves_nothing() {
    let temporary = tempfile::tempdir().unwrap();
    let (demo, _, visitor) = start(temporary.path());
    assert_eq!(each(&visitor.json("review")["plans"], "path"), json!(["prod/database"]));
    assert_eq!(
        each(&visitor.json("runs list")["runs"], "verdict"),
        json!(["complete", "violation"])
    );
    assert_eq!(each(&visitor.json("lock list")["locks"], "path"), json!(["staging/cluster"]));
    visitor.cli("secrets list prod/database").ok().says("retired").says("live");
    visitor
        .cli(&format!("runs show {}", text(&visitor.json("runs list")["runs"][1]["id"])))
        .says("it is not in the plan");
    visitor.cli("audit verify").ok();
    let pages = crawl(&mut Browser::signed_in(&visitor));
    assert!(pages.len() > 100 && pages.values().all(|page| page.contains("Example data.")));
    assert_has(&pages["/ui/"], "<code>prod/apps/checkout</code> reads <code>prod/database</code>");
    assert_has(&pages["/ui/secrets"], "5 at most, and 4 now");

    demo.signal(Signal::SIGINT);
    demo.finish().ok();
    assert_eq!(std::fs::read_dir(temporary.path()).unwrap().count(), 0);
}

/// It leaves a screenshot of each in `target/tmp/screenshots`.
fn every_page_fits_its_screen_and_passes_axe() {
    let temporary = tempfile::tempdir().unwrap();
    let (_demo, facts, visitor) = start(temporary.path());
    let plans = visitor.json("review --all");
    let runs = visitor.json("runs list");
    let state = |page: &str, path: &str| format!("/ui/state{page}?path={path}");
    let pages = [
        ("overview", "/ui/".into()),
        ("review", format!("/ui/review?id={}", text(&plans["plans"][0]["id"]))),
        ("review-applied", format!("/ui/review?id={}", text(&plans["plans"][1]["id"]))),
        ("run", format!("/ui/run?id={}", text(&runs["runs"][1]["id"]))),
        ("state", state("", "prod/database")),
        ("state-frozen", state("", "prod/cluster")),
        ("state-absent", state("", "prod/other")),
        ("state-secrets", state("/secrets", "prod/database")),
        ("state-access", state("/access", "prod/database")),
        ("history", state("/history", "prod/database")),
        ("diff", state("/diff", "prod/database&from=2")),
        ("restore", state("/restore", "prod/database&version=3")),
        ("lock", state("/lock", "staging/cluster")),
        ("quarantine", state("/quarantine", "staging/apps/checkout")),
        ("accept", state("/accept", "staging/apps/checkout&id=1")),
        ("attention", "/ui/attention?topic=secrets".into()),
        ("audit", "/ui/audit?path=prod/cluster".into()),
    ];
    let plain = ["plans", "secrets", "alerts", "access", "health", "sign-in", "missing"]
        .map(|name| (name, format!("/ui/{name}")));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("screenshots");
    std::fs::create_dir_all(&folder).unwrap();
    let chromium = Chromium::start(&visitor.url);
    let mut flaws = Vec::new();
    chromium.open(&text(&facts["sign_in"])).says("Plans waiting");
    for (width, scheme) in [(1280, "light"), (1280, "dark"), (360, "light"), (360, "dark")] {
        chromium.become_screen(width, scheme);
        for (name, address) in pages.iter().chain(&plain) {
            let name = format!("{name}-{width}-{scheme}");
            chromium.open(address).screenshot(&folder.join(format!("{name}.png")));
            flaws.extend(chromium.flaws().iter().map(|flaw| format!("{name}: {flaw}")));
        }
    }
    assert!(flaws.is_empty(), "{flaws:#?}");

    chromium.evaluate("document.body.innerHTML += '<input size=900>'");
    assert_has(&chromium.flaws().concat(), "label (critical)");
    let script = "const it = document.createElement('script'); it.text = 'window.ran = true'; document.body.append(it); return window.ran";
    assert_eq!(chromium.evaluate(script), Value::Null, "the policy lets a script run");
}
