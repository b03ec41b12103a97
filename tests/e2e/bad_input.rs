//! Requests that no healthy client sends.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use md5::{Digest, Md5};
use serde_json::json;

use crate::support::*;

with_tools!(a_nul_in_any_field_is_not_a_database_fault);

fn gzip(content: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    flate2::read::GzEncoder::new(content, flate2::Compression::fast())
        .read_to_end(&mut compressed)
        .unwrap();
    compressed
}

fn md5(content: &[u8]) -> String {
    BASE64_STANDARD.encode(Md5::digest(content))
}

/// Sends exactly these bytes, which an HTTP library would correct, and reads the reply.
fn raw(server: &Server, head: &str, body: &str, then_close: bool) -> String {
    let mut stream = TcpStream::connect(&server.address).unwrap();
    write!(stream, "{}\r\nHost: x\r\nConnection: close\r\n\r\n{body}", head.replace('\n', "\r\n"))
        .unwrap();
    if then_close {
        stream.shutdown(Shutdown::Write).unwrap();
    }
    let mut reply = vec![0; 4096];
    let length = stream.read(&mut reply).unwrap();
    String::from_utf8_lossy(&reply[..length]).into()
}

#[test]
fn a_bad_upload_is_refused_with_its_cause_and_changes_nothing() {
    let server = Server::with_config(Db::Sqlite, "max_state_size = \"100KB\"");
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    let post = |body: Vec<u8>| admin.request("POST", "/state/a").body(body);
    let next = state(2).into_bytes();
    let large = noisy_state(2, 4_000_000).into_bytes();
    let chunked = reqwest::blocking::Body::new(std::io::Cursor::new(large.clone()));
    let bomb = gzip(&vec![b' '; 20_000_000]);
    for (request, status, cause) in [
        (post(Vec::new()), 400, "it is empty"),
        (post(b"<html>".into()), 400, "it is not a JSON object"),
        (post(next[..50].into()), 400, "its JSON is cut short"),
        (post(br#"{"format_version":"1.2"}"#.into()), 400, "it has no `version`"),
        (post(br#"{"version":1,"serial":1}"#.into()), 400, "it has no `lineage`"),
        (post(br#"{"version":4,"resources":"hunter2"}"#.into()), 400, "has the wrong type"),
        (post(next.clone()).header("Content-MD5", md5(b"other")), 400, "Content-MD5"),
        (post(next.clone()).header("Content-Encoding", "gzip"), 400, "not whole gzip"),
        (post(large), 413, "over the limit of 100.0 kB"),
        (admin.request("POST", "/state/a").body(chunked), 413, "over the limit"),
        (post(bomb).header("Content-Encoding", "gzip"), 413, "over the limit"),
    ] {
        Reply::to(request).is(status).says(cause);
        assert_has(&server.log(), cause);
    }
    let cut = format!(
        "POST /state/a HTTP/1.1\nAuthorization: Bearer {}\nContent-Length: 5000",
        admin.token
    );
    assert_has(&raw(&server, &cut, &state(2), true), "400 Bad Request");
    assert_has(&server.log(), "the upload was cut");

    assert!(!server.log().contains("hunter2"));
    assert_eq!((admin.serials("a"), admin.quarantine_causes("a")), (json!([1]), json!([])));
}

#[test]
fn checksums_and_gzip_work_both_ways() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    let content = noisy_state(1, 300_000).into_bytes();
    let packed = gzip(&content);
    let upload = admin.request("POST", "/state/a").header("Content-Encoding", "gzip");
    Reply::to(upload.header("Content-MD5", md5(&packed)).body(packed)).is(200);
    let response =
        admin.request("GET", "/state/a").header("Accept-Encoding", "gzip").send().unwrap();
    assert_eq!(response.headers()["content-encoding"], "gzip");
    let mut unpacked = Vec::new();
    flate2::read::GzDecoder::new(response).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == content);
}

#[test]
fn a_wrong_address_never_reads_as_no_state() {
    let server = Server::in_process(Db::Sqlite, "");
    let admin = server.admin();
    admin.write("a/b", &state(1)).is(200);
    let long = format!("/state/{}", "a".repeat(513));
    for address in [
        "/",
        "/state",
        "/state/",
        "/states/a/b",
        "/a/b",
        "/api/v2/a",
        "//state/a/b",
        "/state/a/b/",
        "/state//a/b",
        "/state/a/../a/b",
        "/state/a%2Fb",
        "/state/a%00",
        "/state/%ff",
        "/state/a/*",
        &long,
    ] {
        for method in ["GET", "POST", "LOCK"] {
            let head =
                format!("{method} {address} HTTP/1.1\nAuthorization: Bearer {}", admin.token);
            assert_has(&raw(&server, &head, "", false), "400 Bad Request");
        }
    }
    admin.send("DELETE", "/state/a/b", "").is(405);
    for lock in ["", "[]", "{}", r#"{"ID":"a b"}"#, r#"{"ID":7}"#] {
        admin.send("LOCK", "/state/a/b", lock).is(400).says("bad_lock");
    }
    admin.send("UNLOCK", "/state/a/b", "{}").is(400);
}

fn a_nul_in_any_field_is_not_a_database_fault() {
    let server = Server::start(Db::Postgres);
    let admin = server.admin();
    admin.write("a", &state(1)).is(200);
    admin
        .send(
            "LOCK",
            "/state/a",
            r#"{"ID":"x","Who":"\u0000","Operation":"\u0000","Version":"\u0000"}"#,
        )
        .is(200);
    admin.send("UNLOCK", "/state/a", r#"{"ID":"\u0000"}"#).is(423);
    admin.write("a?ID=%00", &state(2)).is(409);
    for query in [
        "states?after=%00",
        "audit/events?actor=%00",
        "audit/events?action=%00",
        "tokens?after=%00",
    ] {
        admin.send("GET", &format!("/api/v1/{query}"), "").is(400);
    }
    for query in ["refusals?session=%00", "verify?after=%00:1"] {
        admin.send("GET", &format!("/api/v1/{query}"), "").is(200);
    }
    admin.send("POST", "/api/v1/states/delete", r#"{"path":"a","reason":"\u0000"}"#).is(400);
    admin.send("POST", "/api/v1/tokens/revoke", r#"{"name":"\u0000"}"#).is(400);
}

#[test]
fn a_caller_who_may_not_write_is_answered_before_its_body() {
    let server = Server::in_process(Db::Sqlite, "");
    let reader = server.token("reader", "read:**");
    let events = || server.admin().json("audit list")["events"].as_array().unwrap().len();
    let before = events();
    // The body never comes, so a server that waited for it would not answer.
    let announce = |route, token| {
        format!("POST {route} HTTP/1.1\nAuthorization: Bearer {token}\nContent-Length: 200000000")
    };
    for route in ["/state/a", "/api/v1/states/recover?path=a", "/api/v1/tokens"] {
        assert_has(
            &raw(&server, &announce(route, "statekeep_unknown"), "", false),
            "401 Unauthorized",
        );
    }
    Caller::new(&server.url, "")
        .write("a", &noisy_state(1, 4_000_000))
        .is(401)
        .says("no credentials");
    assert_eq!(events(), before);
    assert_has(&raw(&server, &announce("/state/a", &reader.token), "", false), "403 Forbidden");
    assert_eq!(events(), before + 1);
}
