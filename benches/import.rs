//! An import from MinIO, beside copying the same versions within MinIO. Start it with `scripts/bench`.

// It drives the product with the tests' helpers, which fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod common;
#[path = "common/measure.rs"]
mod measure;
#[allow(dead_code, unused_imports, unused_macros)]
#[path = "../tests/e2e/support/mod.rs"]
mod support;

use std::io::{Write, stdout};
use std::time::{Duration, Instant};

use bytes::Bytes;
use measure::{measure, peak_megabytes};
use reqwest::blocking::{RequestBuilder, Response};
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};
use statekeep_formats::state::with_serial;
use support::*;

/// As many as an import moves at once.
const WORKERS: usize = 4;
const VALID: Duration = Duration::from_secs(600);
const VERSIONING: &str =
    "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";

struct S3 {
    http: reqwest::blocking::Client,
    bucket: Bucket,
    keys: Credentials,
}

fn send(request: RequestBuilder) -> Response {
    request.send().unwrap().error_for_status().unwrap()
}

impl S3 {
    fn create(variables: &[(&str, String)]) -> Self {
        let variable = |name| variables.iter().find(|it| it.0 == name).unwrap().1.clone();
        let bucket = Bucket::new(
            variable("AWS_ENDPOINT_URL").parse().unwrap(),
            UrlStyle::Path,
            "states",
            variable("AWS_REGION"),
        )
        .unwrap();
        let keys =
            Credentials::new(variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"));
        let http = reqwest::blocking::Client::builder().no_proxy().no_gzip().build().unwrap();
        let mut create = bucket.create_bucket(&keys);
        send(http.put(create.sign(VALID)));
        create.query_mut().insert("versioning", "");
        send(http.put(create.sign(VALID)).body(VERSIONING));
        Self { http, bucket, keys }
    }

    /// Returns the version's id.
    fn put(&self, key: &str, content: Bytes) -> String {
        let reply = send(
            self.http.put(self.bucket.put_object(Some(&self.keys), key).sign(VALID)).body(content),
        );
        reply.headers()["x-amz-version-id"].to_str().unwrap().into()
    }

    fn get(&self, key: &str, version: &str) -> Bytes {
        let mut action = self.bucket.get_object(Some(&self.keys), key);
        action.query_mut().insert("versionId", version);
        send(self.http.get(action.sign(VALID))).bytes().unwrap()
    }

    fn seconds_to_copy(&self, histories: &[(String, Vec<String>)], round: usize) -> f64 {
        let started = Instant::now();
        std::thread::scope(|threads| {
            for share in histories.chunks(histories.len().div_ceil(WORKERS)) {
                threads.spawn(move || {
                    for (key, version) in share.iter().flat_map(|(key, versions)| {
                        versions.iter().map(move |version| (key, version))
                    }) {
                        let (content, copy) =
                            (self.get(key, version), format!("copy{round}/{key}"));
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
        let (folder, state) = (tempfile::tempdir()?, common::make_state(megabytes)?);
        let (_minio, aws) = minio(folder.path());
        let s3 = S3::create(&aws);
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
                    .envs(aws.clone()),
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
