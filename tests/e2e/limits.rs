//! The stated limits, each tried in a process with caps on its memory and processor time.

use std::io::{Cursor, Write};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::support::*;

const MEGABYTE: usize = 1_000_000;

type Attempt<'a> = &'a dyn Fn(usize) -> Reply;

fn capped(command: &Command) -> Command {
    // The cap counts each thread's stack and arena, so their number must not follow the machine's.
    let mut capped = after_shell("ulimit -d 400000; ulimit -t 120", command);
    capped.envs([
        ("TOKIO_WORKER_THREADS", "2"),
        ("RAYON_NUM_THREADS", "2"),
        ("_RJEM_MALLOC_CONF", "narenas:1"),
    ]);
    capped
}

fn capped_server(config: &str) -> Server {
    let mut server = Server::new(Db::Sqlite);
    server.configure(config);
    server.up_with(&mut capped(&server.command()));
    server
}

/// It inflates to a gigabyte, well over the cap.
fn gzip_bomb() -> Vec<u8> {
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
    member.write_all(&vec![b' '; 20 * MEGABYTE]).unwrap();
    member.finish().unwrap().repeat(50)
}

fn zip_of(members: impl Iterator<Item = (String, usize)>) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, megabytes) in members {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        (0..megabytes).for_each(|_| zip.write_all(&vec![b' '; MEGABYTE]).unwrap());
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn the_server_takes_what_is_at_a_limit_and_refuses_what_is_past_it() {
    let server = capped_server("max_state_size = \"2MB\"");
    let admin = server.admin();
    let padded = |size: usize| state(1) + &" ".repeat(size - state(1).len());
    let post = |route: &str, body: serde_json::Value| {
        admin.send("POST", &format!("/api/v1/{route}"), &body.to_string())
    };
    let token = |name: &str, grants| {
        post(
            "tokens",
            json!({"name": name, "grants": vec![json!({"role": "read", "paths": "a"}); grants]}),
        )
    };
    let limits: [(&str, usize, Attempt); 8] = [
        ("a state", 2 * MEGABYTE, &|size| admin.write("full", &padded(size))),
        ("a path", 512, &|size| admin.write(&"p".repeat(size), &state(1))),
        ("a lineage", 128, &|size| {
            admin.write(&format!("l{size}"), &state_of(&"l".repeat(size), 1, &[]))
        }),
        ("a lock's id", 200, &|size| admin.lock(&format!("i{size}"), &"i".repeat(size), PLAN)),
        ("a lock", 64_000, &|size| {
            admin.send("LOCK", "/state/big", &format!("{{\"ID\":\"a\"}}{}", " ".repeat(size - 10)))
        }),
        ("a reason", 1000, &|size| {
            post("break-glass", json!({"path": "full", "reason": "é".repeat(size)}))
        }),
        ("a token's name", 64, &|size| token(&"n".repeat(size), 1)),
        ("a token's grants", 100, &|size| token(&size.to_string(), size)),
    ];
    for (what, limit, attempt) in limits {
        assert_eq!((attempt(limit).status, attempt(limit + 1).status / 100), (200, 4), "{what}");
    }
    Caller::new(&server.url, &"j".repeat(32_001)).read("full").is(401).says("over 32000 bytes");

    let endless = reqwest::blocking::Body::new(Cursor::new(padded(3 * MEGABYTE)));
    Reply::to(admin.request("POST", "/state/a").body(endless)).is(413);
    Reply::to(
        admin.request("POST", "/state/a").header("Content-Encoding", "gzip").body(gzip_bomb()),
    )
    .is(413);
    for archive in [
        zip_of([("tfstate".into(), 450)].into_iter()),
        zip_of((0..20_001).map(|n| (format!("{n:x}"), 0))),
    ] {
        Reply::to(admin.request("POST", "/api/v1/plans?path=a&client=opentofu").body(archive))
            .is(400)
            .says("more than the limit");
    }
    let nested = "[".repeat(500_000) + &"]".repeat(500_000);
    admin.write("deep", &state(1).replace("\"id-a\"", &nested)).is(200);
    admin.cli("secrets list deep").says("nested more than 128 deep");
    admin.cli("verify").ok();
}

#[test]
fn writers_whose_states_together_are_over_the_cap_wait_and_all_succeed() {
    let server = capped_server("transfer_memory = \"100MB\"");
    let admin = server.admin();
    let data = "x".repeat(40 * MEGABYTE);
    let content = bytes::Bytes::from(format!(
        r#"{{"serial":1,"lineage":"l","encryption_version":"v0","encrypted_data":"{data}"}}"#
    ));
    std::thread::scope(|threads| {
        for writer in 0..16 {
            let admin = &admin;
            let content = &content;
            threads.spawn(move || {
                Reply::to(admin.request("POST", &format!("/state/{writer}")).body(content.clone()))
                    .is(200);
                assert!(admin.read(&writer.to_string()).is(200).body.as_bytes() == content);
            });
        }
    });
}

#[test]
fn the_offline_commands_report_what_is_past_their_limits() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str, name: &str, content: String| {
        std::fs::write(folder.path().join(name), content).unwrap();
        finish(&mut capped(statekeep(line).current_dir(&folder)))
    };
    let scan = |value: String| {
        run("scan state", "state", state_with(1, &[("aws_instance", json!({"user_data": value}))]))
    };
    let mut member = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    (0..450).for_each(|_| member.write_all(&vec![b'a'; MEGABYTE]).unwrap());
    let layered = (0..30).fold(password(), |text, _| BASE64_STANDARD.encode(text));
    for value in [BASE64_STANDARD.encode(member.finish().unwrap()), layered] {
        scan(value).says("1 not scanned");
    }
    let laughs = (1..40).fold("a0: &a0 [x]\n".to_owned(), |text, n| {
        text + &format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)
    });
    scan(laughs).ok();
    let deep = format!("locals {{\n  a = {}{}\n}}\n", "[".repeat(100_000), "]".repeat(100_000));
    run("check", "main.tf", deep).exits(2).says("unreadable");
    run(
        "backup restore b --data d --key-file b",
        "b",
        format!("statekeep backup 1\n{}", "x".repeat(50 * MEGABYTE)),
    )
    .exits(1);
}
