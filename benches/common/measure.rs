//! The time and memory of a process.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::support::Running;

/// `None` once the process has ended.
pub fn peak_megabytes(process: &Running) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.pid())).ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(kilobytes.split_whitespace().next()?.parse::<f64>().ok()? / 1000.0)
}

/// Its seconds, and its peak memory.
pub fn measure(command: &mut Command) -> (f64, f64) {
    let (started, mut process, mut peak) = (Instant::now(), Running::start(command), 0.0);
    while !process.has_ended() {
        peak = peak_megabytes(&process).unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(5));
    }
    let seconds = started.elapsed().as_secs_f64();
    process.finish().ok();
    (seconds, peak)
}
