//! Lock, read, write and unlock on statekeep and on MinIO, in one run. Start it with `scripts/bench`.

#[path = "../common/mod.rs"]
mod common;
mod minio;
mod peer;
mod statekeep;

/// The tests' mock issuer.
#[allow(dead_code, clippy::unwrap_used)]
#[path = "../../tests/e2e/support"]
mod support {
    mod issuer;
    pub mod platforms;
    mod signer;
    mod tls;

    pub use self::issuer::{Issuer, grant, now};
}

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use md5::{Digest, Md5};
use statekeep_formats::state::with_serial;

use crate::common::make_state;
use crate::minio::Minio;
use crate::peer::{Peer, Upload};
use crate::statekeep::Statekeep;

/// Megabytes, and how many cycles to time.
const SIZES: [(f64, i64); 3] = [(0.1, 200), (1.0, 100), (10.0, 40)];
const WARM_UP: i64 = 3;

fn upload(state: &[u8], serial: i64) -> Result<Upload> {
    let body = Bytes::from(with_serial(state, serial)?);
    Ok(Upload { md5: BASE64_STANDARD.encode(Md5::digest(&body)), body })
}

/// The median cycle of each peer, in milliseconds. They take turns, so that noise hits all alike.
fn measure<const N: usize>(peers: [&dyn Peer; N], megabytes: f64, cycles: i64) -> Result<[f64; N]> {
    let state = make_state(megabytes)?;
    let mut times = [const { Vec::new() }; N];
    let mut previous = None;
    for serial in 1..=WARM_UP + cycles {
        let next = upload(&state, serial)?;
        for (number, (peer, times)) in peers.iter().zip(&mut times).enumerate() {
            let started = Instant::now();
            let read = peer.cycle(&format!("prod/{number}/{megabytes}/{N}"), serial, &next)?;
            times.extend((serial > WARM_UP).then(|| started.elapsed()));
            ensure!(read == previous, "a read did not return the last write");
        }
        previous = Some(next.body);
    }
    Ok(times.map(|mut times: Vec<Duration>| {
        times.sort_unstable();
        times[times.len() / 2].as_secs_f64() * 1000.0
    }))
}

fn main() -> Result<()> {
    let (ours, theirs) = (Statekeep::start()?, Minio::start()?);
    let without_gzip = ours.without_gzip()?;
    let memory =
        |field| anyhow::Ok([ours.process.megabytes(field)?, theirs.process.megabytes(field)?]);
    let settle = || std::thread::sleep(Duration::from_secs(15));
    settle();
    let idle = memory("VmRSS")?;

    let mut out = std::io::stdout();
    writeln!(
        out,
        "| State | statekeep | MinIO | Time ratio | Ratio without gzip |\n|---|---|---|---|---|"
    )?;
    for (megabytes, cycles) in SIZES {
        let [gzip, minio, plain] =
            measure([&ours.caller, &theirs, &without_gzip], megabytes, cycles)?;
        let (ratio, plain_ratio) = (gzip / minio, plain / minio);
        writeln!(
            out,
            "| {megabytes} MB | {gzip:.1} ms | {minio:.1} ms | {ratio:.2} | {plain_ratio:.2} |"
        )?;
    }

    let ([token, jwt], (megabytes, _)) = ([&ours.caller, &ours.with_jwt()], SIZES[0]);
    let [token, jwt] = measure([token, jwt], megabytes, 1000)?;
    writeln!(out, "\n| State | With a token | With a JWT | Time ratio |\n|---|---|---|---|")?;
    writeln!(out, "| {megabytes} MB | {token:.2} ms | {jwt:.2} ms | {:.2} |", jwt / token)?;

    settle();
    writeln!(out, "\n| Resident memory | statekeep | MinIO | Ratio |\n|---|---|---|---|")?;
    let moments = [
        ("Idle after start", idle),
        ("Peak", memory("VmHWM")?),
        ("Idle after the run", memory("VmRSS")?),
    ];
    for (moment, [ours, theirs]) in moments {
        writeln!(out, "| {moment} | {ours:.0} MB | {theirs:.0} MB | {:.2} |", ours / theirs)?;
    }
    Ok(())
}
