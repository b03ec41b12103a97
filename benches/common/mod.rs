//! What the benchmarks share.

use std::process::Command;

use anyhow::{Result, ensure};

pub fn make_state(megabytes: f64) -> Result<Vec<u8>> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/make_state.py");
    let made = Command::new("python3").args([script, "--mb", &megabytes.to_string()]).output()?;
    ensure!(made.status.success(), "make_state.py failed");
    Ok(made.stdout)
}
