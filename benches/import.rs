//! An import from MinIO, beside copying the same versions within MinIO. Start it with `scripts/bench`.

// It drives the product with the tests' helpers, which fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod common;

use std::io::{Write, stdout};
use std::time::Instant;

use bytes::Bytes;
use common::s3::S3;
use common::support::*;
use common::{measure, peak_megabytes};
use reqwest::blocking::{RequestBuilder, Response};
use statekeep_formats::state::with_serial;

/// As many as an import moves at once.
const WORKERS: usize = 4;

struct Copier {
    http: reqwest::blocking::Client,
    s3: S3,
}

fn send(request: RequestBuilder) -> Response {
    request.send().unwrap().error_for_status().unwrap()
}

impl Copier {
    /// Returns the version's id.
    fn put(&self, key: &str, content: Bytes) -> String {
        let reply = send(self.http.put(self.s3.to_put(key)).body(content));
        reply.headers()["x-amz-version-id"].to_str().unwrap().into()
    }

    fn get(&self, key: &str, version: &str) -> Bytes {
        send(self.http.get(self.s3.to_get(key, Some(version)))).bytes().unwrap()
    }

    fn seconds_to_copy(&self, histories: &[(String, Vec<String>)], round: usize) -> f64 {
        let started = Instant::now();
        std::thread::scope(|threads| {
            for share in histories.chunks(histories.len().div_ceil(WORKERS)) {
                threads.spawn(move || {
                    for (key, version) in share.iter().flat_map(|(key, versions)| {
                        versions.iter().map(move |version| (key, version))
                    }) {
                        let content = self.get(key, version);
                        let copy = format!("copy{round}/{key}");
                        assert!(self.get(&copy, &self.put(&copy, content.clone())) == content);
                    }
                });
            }
        });
        started.elapsed().as_secs_f64()
    }
}

fn main() -> anyhow::Result<()> {
    let mut out = stdout();
    writeln!(
        out,
        "| Versions | Each | Import | Copy within MinIO | Time ratio | Command's memory | Server's memory |\n|---|---|---|---|---|---|---|"
    )?;
    for (states, versions, megabytes) in
        [(152, 10, 0.1), (152, 40, 0.1), (20, 20, 1.0), (4, 10, 10.0)]
    {
        let state = common::make_state(megabytes)?;
        let s3 = Copier {
            http: reqwest::blocking::Client::builder().no_proxy().no_gzip().build()?,
            s3: S3::start(),
        };
        let history = |number| {
            let key = format!("estate/{number}.tfstate");
            let ids = (1..=versions)
                .map(|serial| s3.put(&key, with_serial(&state, serial).unwrap().into()))
                .collect();
            (key, ids)
        };
        let histories: Vec<_> = (0..states).map(history).collect();
        let round = |round| {
            let copy = s3.seconds_to_copy(&histories, round);
            let server = Server::start(Db::Sqlite);
            let (import, memory) = measure(
                server
                    .admin()
                    .command("import s3://states/estate/ prod --no-secrets")
                    .envs(s3.s3.variables.clone()),
            );
            [import / copy, import, copy, memory, peak_megabytes(server.process()).unwrap()]
        };
        let mut rounds = [0, 1, 2].map(round);
        rounds.sort_by(|a, b| a[0].total_cmp(&b[0]));
        let [ratio, import, copy, command, server] = rounds[1];
        writeln!(
            out,
            "| {} | {megabytes} MB | {import:.1} s | {copy:.1} s | {ratio:.2} | {command:.0} MB | {server:.0} MB |",
            states * versions
        )?;
    }
    Ok(())
}
