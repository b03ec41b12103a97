//! Cycles a second, and the time of a real plan.

use std::io::{Write, stdout};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::common::s3::S3;
use crate::common::support::*;
use crate::common::{in_turns, median, milliseconds};
use crate::peer::Peer;
use crate::states::{Form, States};

/// Megabytes, and the cycles of all writers in a round.
const SIZES: [(f64, i64); 3] = [(0.1, 320), (1.0, 96), (10.0, 32)];
const PG_TABLE: &str =
    "CREATE TABLE pg_states (id BIGSERIAL PRIMARY KEY, name TEXT UNIQUE, data TEXT)";

fn writer(server: &Server, gzip: bool) -> Peer {
    Peer::Statekeep { caller: server.token(&format!("gzip-{gzip}"), "write:**"), gzip }
}

/// For each peer, its median cycles a second: until the last reply, and until the last scan too.
/// A first round warms up. Peers take turns, and none starts before the other's scans are over.
fn rates<const N: usize>(
    peers: [(&Peer, Option<&Server>); N],
    states: &States,
    writers: usize,
    cycles: i64,
    rounds: i64,
) -> [[f64; 2]; N] {
    let each = cycles / writers as i64;
    let folder = statekeep_seal::random_hex::<4>().unwrap();
    let mut rates = [const { [Vec::new(), Vec::new()] }; N];
    for round in 0..=rounds {
        let first = round * each + 1;
        let uploads = Arc::new(states.uploads(first..first + if round == 0 { 1 } else { each }));
        for (number, (peer, server)) in peers.iter().enumerate() {
            let seconds = peer.run(&format!("{folder}/{number}"), writers, &uploads);
            let route = format!("/api/v1/secrets?path={folder}/{number}/*");
            let scanning = milliseconds(|| {
                server.iter().for_each(|it| drop(it.admin().send("GET", &route, "").is(200)))
            });
            for (rates, seconds) in
                rates[number].iter_mut().zip([seconds, seconds + scanning / 1000.0])
            {
                rates.extend((round > 0).then_some(cycles as f64 / seconds));
            }
        }
    }
    rates.map(|both| both.map(median))
}

pub fn on_sqlite() -> Result<()> {
    let server = Server::start(Db::Sqlite);
    let minio = Peer::Minio(Arc::new(S3::start()));
    let mut out = stdout();
    let ours = writer(&server, true);
    let plain = writer(&server, false);
    writeln!(
        out,
        "\n| State | Writers | statekeep | MinIO | Speed ratio | Without gzip | With the scans' time |\n|---|---|---|---|---|---|---|"
    )?;
    let others = [Form::Compact, Form::Encrypted].map(|form| (SIZES[1], form));
    for ((megabytes, cycles), form) in
        SIZES.map(|size| (size, Form::Indented)).into_iter().chain(others)
    {
        let states = States::new(megabytes, form, 3);
        for writers in [1, 16] {
            let peers = [(&ours, Some(&server)), (&minio, None), (&plain, Some(&server))];
            let [[ours, scanned], [minio, _], [plain, _]] =
                rates(peers, &states, writers, cycles, 3);
            let [ratio, plain, scanned] = [ours, plain, scanned].map(|rate| rate / minio);
            writeln!(
                out,
                "| {megabytes} MB, {form} | {writers} | {ours:.0}/s | {minio:.0}/s | {ratio:.2} | {plain:.2} | {scanned:.2} |"
            )?;
        }
    }
    Ok(())
}

pub fn on_postgres() -> Result<()> {
    let cluster = Cluster::start();
    let minio = Peer::Minio(Arc::new(S3::start()));
    let mut out = stdout();
    let link = Link::to(cluster.address);
    link.set(Weather::Latency(Duration::from_millis(1)));
    let url = |address: std::net::SocketAddr, name: &str| {
        format!("postgres://statekeep@{address}/{name}")
    };
    let psql = |statement| {
        finish(isolated(tool("postgresql/bin/psql")).args([
            &url(cluster.address, "postgres"),
            "-c",
            statement,
        ]))
        .ok()
    };
    for statement in [PG_TABLE, "CREATE DATABASE near", "CREATE DATABASE far"] {
        psql(statement);
    }
    writeln!(
        out,
        "\n| Latency | State | Writers | statekeep | pg backend | Speed ratio | Against MinIO |\n|---|---|---|---|---|---|---|"
    )?;
    for (name, latency, address) in
        [("near", "none", cluster.address), ("far", "1 ms", link.address)]
    {
        let mut server = Server::over(
            Database::Postgres { name: name.into(), url: url(address, name) },
            tempfile::tempdir()?,
        );
        server.up();
        let ours = writer(&server, true);
        let pg = Peer::Pg(url(address, "postgres"));
        for (megabytes, cycles) in SIZES {
            let states = States::new(megabytes, Form::Indented, 3);
            for writers in [1, 16] {
                let peers = [(&ours, Some(&server)), (&pg, None), (&minio, None)];
                let [[ours, _], [pg, _], [minio, _]] =
                    rates(peers, &states, writers, (cycles / 4 / 16).max(1) * 16, 3);
                writeln!(
                    out,
                    "| {latency} | {megabytes} MB | {writers} | {ours:.0}/s | {pg:.0}/s | {:.2} | {:.2} |",
                    ours / pg,
                    ours / minio
                )?;
            }
        }
    }
    Ok(())
}

pub fn with_a_jwt() -> Result<()> {
    let issuer = Issuer::start(platforms::github());
    let rights =
        grant("deploy", "ci", "repository_id = 4711", "\"write\"", "").replace("prod/**", "**");
    let server = Server::with_config(
        Db::Sqlite,
        &(issuer.block("ci", "audience = \"statekeep\"") + &rights),
    );
    let jwt = Peer::Statekeep {
        caller: Caller::new(&server.url, &issuer.token(json!({"exp": now() + 3600}))),
        gzip: true,
    };
    let peers = [(&writer(&server, true), Some(&server)), (&jwt, Some(&server))];
    let [[token, _], [jwt, _]] = rates(peers, &States::new(0.1, Form::Indented, 3), 1, 200, 5);
    Ok(writeln!(
        stdout(),
        "\n| State | With a token | With a JWT | Speed ratio |\n|---|---|---|---|\n| 0.1 MB | {token:.0}/s | {jwt:.0}/s | {:.2} |",
        jwt / token
    )?)
}

pub fn of_a_real_plan() -> Result<()> {
    let server = Server::start(Db::Sqlite);
    let mut out = stdout();
    writeln!(
        out,
        "\n| Resources | State | A server that does nothing | statekeep | Added |\n|---|---|---|---|---|"
    )?;
    for resources in [10, 400] {
        let code = format!(
            "resource \"terraform_data\" \"n\" {{\ncount = {resources}\ninput = [for i in range(30) : md5(\"${{count.index}}-${{i}}\")]\n}}"
        );
        let mut root = Root::bare(Client::Terraform1_15, Via::Unwrapped, &server.admin(), &code);
        root.path = format!("plan/{resources}");
        root.write("backend.tf", Root::BACKEND);
        root.tf("init").ok();
        root.tf(Root::APPLY).ok();
        server.admin().cli("secrets list").ok();
        let state = server.admin().read(&root.path).body;
        let megabytes = state.len() as f64 / 1e6;
        let idle = Stub::start(move |request| {
            (200, Vec::new(), if request.method == "GET" { state.clone() } else { String::new() })
        });
        let callers = [Caller::new(&idle.url, "none"), server.admin()];
        let [nothing, ours] = in_turns(21, |side, _| {
            root.caller = callers[side].clone();
            assert!(root.command("plan -detailed-exitcode").output().unwrap().status.success());
        });
        writeln!(
            out,
            "| {resources} | {megabytes:.2} MB | {nothing:.0} ms | {ours:.0} ms | {:.1}% |",
            (ours / nothing - 1.0) * 100.0
        )?;
    }
    Ok(())
}
