//! What the benchmarks share. Each uses a part of it.

#![allow(dead_code)]
// They give each child its whole environment.
#![allow(clippy::disallowed_methods)]

pub mod s3;
#[allow(unused_imports, unused_macros)]
#[path = "../../tests/e2e/support/mod.rs"]
pub mod support;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::support::Running;

pub fn make_state(megabytes: f64) -> Result<Vec<u8>> {
    make_version(megabytes, 1)
}

/// It differs from the one before in about 1% of its instances.
pub fn make_version(megabytes: f64, serial: usize) -> Result<Vec<u8>> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/make_state.py");
    let made = Command::new("python3")
        .args([script, "--mb", &megabytes.to_string(), "--serial", &serial.to_string()])
        .output()?;
    ensure!(made.status.success(), "make_state.py failed");
    Ok(made.stdout)
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn milliseconds(work: impl FnOnce()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64() * 1000.0
}

/// The median milliseconds of two sides. They take turns, so that noise hits both alike.
pub fn in_turns(rounds: i64, mut work: impl FnMut(usize, i64)) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for (round, side) in (1..=rounds).flat_map(|round| [(round, 0), (round, 1)]) {
        times[side].push(milliseconds(|| work(side, round)));
    }
    times.map(median)
}

/// A field of Linux's `/proc/PID/status`; `None` once the process has ended.
pub fn megabytes(process: &Running, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_prefix(':'))?;
    Some(kibibytes.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0 / 1e6)
}

pub fn peak_megabytes(process: &Running) -> Option<f64> {
    megabytes(process, "VmHWM")
}

/// Its seconds, and its peak memory.
pub fn measure(command: &mut Command) -> (f64, f64) {
    let started = Instant::now();
    let mut process = Running::start(command);
    let mut peak = 0.0;
    while !process.has_ended() {
        peak = peak_megabytes(&process).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = started.elapsed().as_secs_f64();
    process.finish().ok();
    (seconds, peak)
}
