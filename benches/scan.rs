//! `statekeep scan` beside `trivy fs --scanners secret`, in one run. Start it with `scripts/bench`.

// The shared helpers fail by panicking.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]
// It starts no program that could want a credential.
#![allow(clippy::disallowed_methods)]

mod common;

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const RUNS: usize = 5;
/// Runs a command, and prints its seconds and peak kibibytes after its own output.
const MEASURE: &str = "import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:])
print('\\n', time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";

struct Run {
    seconds: f64,
    megabytes: f64,
    report: Value,
}

/// The run of median time.
fn measure(program: &Path, arguments: &str, folder: &Path) -> Result<Run> {
    let mut runs = Vec::new();
    for _ in 0..RUNS {
        let mut command = Command::new("python3");
        command.args(["-c", MEASURE]).arg(program).args(arguments.split(' ')).current_dir(folder);
        let output = String::from_utf8(command.env("TRIVY_CACHE_DIR", folder).output()?.stdout)?;
        let (report, figures) = output.trim_end().rsplit_once('\n').context("no figures")?;
        let (seconds, kibibytes) = figures.trim().split_once(' ').context("no figures")?;
        let seconds = seconds.parse()?;
        let megabytes = kibibytes.parse::<f64>()? * 1024.0 / 1e6;
        runs.push(Run { seconds, megabytes, report: serde_json::from_str(report)? });
    }
    runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    Ok(runs.swap_remove(RUNS / 2))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn main() -> Result<()> {
    let trivy = Path::new(&std::env::var("STATEKEEP_TOOLS").context("run scripts/bench")?)
        .join("trivy/bin/trivy");
    let offline = "--skip-db-update --skip-check-update --skip-version-check --disable-telemetry --offline-scan";
    let folder = tempfile::tempdir()?;
    let mut out = std::io::stdout();
    writeln!(
        out,
        "| State | Scanner | Time | Per MB | Peak memory | Per MB | Passwords found | Other findings |"
    )?;
    writeln!(out, "|---|---|---|---|---|---|---|---|")?;
    let mut speed_up = 0.0;
    for size in [10.0, 30.0, 100.0] {
        let state = String::from_utf8(common::make_state(size)?)?;
        let passwords = state.matches("\"type\": \"random_password\"").count();
        std::fs::write(folder.path().join("big.tfstate"), state)?;
        let mut row = |name, run: &Run, found: usize, others: usize| {
            let time = run.seconds * 1000.0;
            let memory = run.megabytes;
            let cost = format!(
                "{time:.0} ms | {:.1} ms | {memory:.0} MB | {:.1} MB",
                time / size,
                memory / size
            );
            writeln!(out, "| {size} MB | {name} | {cost} | {found} of {passwords} | {others} |")
        };

        let ours = measure(
            env!("CARGO_BIN_EXE_statekeep").as_ref(),
            "scan big.tfstate --format json",
            folder.path(),
        )?;
        let is_password = |finding: &&Value| {
            finding["address"].as_str().is_some_and(|it| it.contains("random_password."))
        };
        let (on_passwords, others): (Vec<_>, Vec<_>) =
            items(&ours.report["findings"]).partition(is_password);
        let found: HashSet<_> = on_passwords
            .iter()
            .filter(|it| it["attribute"] == "result")
            .map(|it| &it["address"])
            .collect();
        row("statekeep", &ours, found.len(), others.len())?;
        ensure!(found.len() == passwords, "statekeep missed a password");

        if size == 10.0 {
            let arguments = format!(
                "fs --scanners secret --format json --cache-backend memory {offline} big.tfstate"
            );
            let theirs = measure(&trivy, &arguments, folder.path())?;
            let secrets =
                items(&theirs.report["Results"]).flat_map(|result| items(&result["Secrets"]));
            let (found, others): (Vec<_>, Vec<_>) = secrets.partition(|it| {
                it["Match"].as_str().is_some_and(|line| line.contains("\"result\""))
            });
            row("trivy", &theirs, found.len(), others.len())?;
            speed_up = theirs.seconds / ours.seconds;
        }
    }
    Ok(writeln!(out, "\nAt 10 MB, statekeep is {speed_up:.1} times as fast as trivy.")?)
}
