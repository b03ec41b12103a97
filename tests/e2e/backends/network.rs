//! The network's layers, and the http backend.

use std::io::{Read, Write};
use std::net::{TcpListener, UdpSocket};
use std::time::Duration;

use super::{Variables, cli, diagnosed, with};
use crate::support::*;

with_tools!(statekeeps_own_layers);

/// Answers for names under `.test`. One that starts with `private.` or `public.` is an alias.
fn resolver() -> String {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        let mut query = [0; 512];
        while let Ok((_, peer)) = socket.recv_from(&mut query) {
            let end = 12 + query[12..].iter().position(|byte| *byte == 0).unwrap() + 5;
            let first = query[13..13 + query[12] as usize].to_ascii_lowercase();
            let wants_a = query[end - 3] == 1;
            let alias = b"\x01a\x0bprivatelink\x04blob\x04test\x00";
            let record = |name: &[u8], kind: u8, data: &[u8]| {
                [name, &[0, kind, 0, 1, 0, 0, 0, 60, 0, data.len() as u8], data].concat()
            };
            let (code, answers) = match &first[..] {
                b"absent" => (3, vec![]),
                _ if !wants_a => (0, vec![]),
                // An address that is reserved for documentation, and that nothing connects to.
                b"public" => {
                    (0, vec![record(b"\xc0\x0c", 5, alias), record(alias, 1, &[192, 0, 2, 1])])
                }
                _ => (0, vec![record(b"\xc0\x0c", 5, alias), record(alias, 1, &[127, 0, 0, 1])]),
            };
            let head =
                [query[0], query[1], 0x81, 0x80 | code, 0, 1, 0, answers.len() as u8, 0, 0, 0, 0];
            socket.send_to(&[&head, &query[12..end], &answers.concat()].concat(), peer).unwrap();
        }
    });
    address
}

#[test]
fn each_network_layer_is_named() {
    let none = &Variables::new();
    let resolver = resolver();
    let server = Stub::start(|_| (200, vec![], state(3)));
    let by_name =
        |name: &str| format!("{}/x --resolver {resolver}", server.url.replace("127.0.0.1", name));
    diagnosed(none, &by_name("private.test"), None)
        .says("private.test -> a.privatelink.blob.test -> 127.0.0.1");
    diagnosed(none, &by_name("absent.test"), Some("dns")).says("does not resolve");
    diagnosed(none, &by_name("public.test"), Some("dns"))
        .says("resolves to a public address")
        .says("-> 192.0.2.1");
    let deaf = UdpSocket::bind("127.0.0.1:0").unwrap();
    diagnosed(
        none,
        &format!("http://a.test/x --timeout 1s --resolver {}", deaf.local_addr().unwrap()),
        Some("dns"),
    );

    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    diagnosed(none, &format!("http://{closed}/x"), Some("tcp")).says("connection refused");
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for (scheme, layer) in [("http", "tcp"), ("https", "tls")] {
        diagnosed(
            none,
            &format!("{scheme}://{}/x --timeout 1s", silent.local_addr().unwrap()),
            Some(layer),
        );
    }

    let secure = Issuer::with_tls(serde_json::json!({}), true);
    diagnosed(none, &format!("{}/x", secure.url), Some("tls")).says("certificate");
    diagnosed(none, &server.url.replace("http:", "https:"), Some("tls"));
    let ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&ca, &secure.ca_pem).unwrap();
    diagnosed(
        &with(none, "STATEKEEP_CA_FILE", ca.path().to_str().unwrap()),
        &format!("{}/x", secure.url),
        Some("permission"),
    );

    // Only the proxy can resolve this name.
    let target = format!("http://absent.test/x --resolver {resolver}");
    diagnosed(&with(none, "HTTP_PROXY", &server.url), &target, None).says("the proxy 127.0.0.1");
    diagnosed(&with(none, "HTTP_PROXY", &format!("http://{closed}")), &target, Some("tcp"))
        .says("the proxy");
    diagnosed(
        &with(&with(none, "HTTP_PROXY", &server.url), "NO_PROXY", "absent.test"),
        &target,
        Some("dns"),
    );
    let refusing = Stub::start(|_| (407, vec![], String::new()));
    for (name, scheme) in [("HTTP_PROXY", "http"), ("HTTPS_PROXY", "https")] {
        diagnosed(&with(none, name, &refusing.url), &target.replace("http", scheme), Some("tcp"));
    }
}

fn statekeeps_own_layers() {
    let server = Server::start(Db::Sqlite);
    let admin = server.admin();
    let url = format!("{}/state/prod/a", server.url);
    let token = |token: &str| with(&Variables::new(), "STATEKEEP_TOKEN", token);
    let reader = token(&server.token("reader", "plan:prod/**").token);
    diagnosed(&reader, &url, None).says("there is none yet").says("\"backend\": \"statekeep\"");
    admin.write("prod/a", &state(4)).is(200);
    diagnosed(&reader, &url, None).says("serial 4");
    diagnosed(&token("statekeep_wrong"), &url, Some("identity"));
    diagnosed(&token(&server.token("dev", "write:dev/**").token), &url, Some("permission"));
    admin.lock("prod/a", "id-1", APPLY).is(200);
    diagnosed(&reader, &url, Some("lock"))
        .says("admin (user@runner) has held it for")
        .says("lock break prod/a --id id-1");
    admin.unlock("prod/a", "id-1").is(200);

    let root = Root::bare(Client::OpenTofu, Via::Run, &admin, Root::BACKEND);
    let folder = root.file("").display().to_string();
    diagnosed(&reader, &folder, Some("config"))
        .says("has no address")
        .says("statekeep run PATH -- statekeep doctor");
    let stock =
        with(&with(&Variables::new(), "TF_HTTP_ADDRESS", &url), "TF_HTTP_PASSWORD", &admin.token);
    assert_free_of(
        &diagnosed(&stock, &folder, Some("identity")).says("no user name").stdout,
        std::slice::from_ref(&admin.token),
    );
    diagnosed(&with(&stock, "TF_HTTP_USERNAME", "any"), &folder, None);
    // An address from the repository does not get the caller's token.
    diagnosed(&reader, &format!("{folder} -backend-config=address={url}"), Some("identity"));
    root.write(".statekeep.hcl", "root \".\" { path = \"prod/a\" }");
    diagnosed(&with(&reader, "STATEKEEP_URL", &server.url), &folder, None);

    server.database.execute(statekeep_db::sql("DELETE FROM chunks"));
    diagnosed(&reader, &url, Some("state"));
    let cut = Stub::start(|_| (200, vec![], state(1)[..30].into()));
    diagnosed(&reader, &cut.url, Some("state")).says("is not a state");
    cli(&reader, &format!("doctor --posture {url}")).fails("no cloud settings");
}

#[test]
fn an_answer_that_proves_nothing_passes_no_layer() {
    let none = &Variables::new();
    for status in [200, 403] {
        let page = Stub::start(move |_| (status, vec![], "<!DOCTYPE html><p>Sign in".into()));
        diagnosed(none, &page.url, Some("tcp")).says("a web page answers");
    }
    let busy = Stub::start(|_| (503, vec![], String::new()));
    let report = cli(none, &format!("doctor {} --format json", busy.url)).exits(2).json();
    assert_eq!(
        (&report["layers"][4]["layer"], &report["layers"][4]["status"]),
        (&"identity".into(), &"unknown".into())
    );

    let dripping = TcpListener::bind("127.0.0.1:0").unwrap();
    let target = format!("http://{}/x --timeout 1s", dripping.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut peer in dripping.incoming().flatten() {
            _ = peer.read(&mut [0; 4096]);
            _ = peer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99999\r\n\r\n");
            while peer.write(b" ").is_ok() {
                std::thread::sleep(Duration::from_millis(50));
            }
        }
    });
    diagnosed(none, &target, Some("tcp")).says("too slowly");
}
