//! `statekeep check` beside `trivy config` on one tree, in one run. Start it with `scripts/bench`.

// It starts no program that could want a credential.
#![allow(clippy::disallowed_methods)]

use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const ROOTS: usize = 100;
const FILES_PER_ROOT: usize = 10;
const OFFLINE: &str =
    "--skip-check-update --skip-version-check --disable-telemetry --cache-backend memory";

fn service(name: &str) -> String {
    format!(
        r#"variable "{name}_size" {{ default = 20 }}
resource "aws_s3_bucket" "{name}" {{ bucket = "data-{name}" }}
resource "aws_security_group" "{name}" {{
  ingress {{
    from_port   = 443
    to_port     = 443
    protocol    = "tcp"
    cidr_blocks = ["10.0.0.0/8"]
  }}
}}
resource "aws_db_instance" "{name}" {{
  allocated_storage      = var.{name}_size
  password               = var.password
  vpc_security_group_ids = [aws_security_group.{name}.id]
}}
output "{name}" {{ value = aws_db_instance.{name}.address }}
"#
    )
}

/// The seconds of the median run, and the report.
fn measure(program: &Path, arguments: &str, folder: &Path, runs: usize) -> Result<(f64, Value)> {
    let mut all = Vec::new();
    for _ in 0..runs {
        let started = Instant::now();
        let output = Command::new(program)
            .args(arguments.split(' '))
            .current_dir(folder)
            .env("TRIVY_CACHE_DIR", folder)
            .output()?;
        all.push((started.elapsed().as_secs_f64(), output.stdout));
    }
    all.sort_by(|a, b| a.0.total_cmp(&b.0));
    Ok((all[runs / 2].0, serde_json::from_slice(&all[runs / 2].1)?))
}

fn main() -> Result<()> {
    let trivy = Path::new(&std::env::var("STATEKEEP_TOOLS").context("run scripts/bench")?)
        .join("trivy/bin/trivy");
    let tree = tempfile::tempdir()?;
    for root in 0..ROOTS {
        let folder = tree.path().join(format!("stack-{root}"));
        std::fs::create_dir(&folder)?;
        let backend = format!(
            "terraform {{\n backend \"s3\" {{\n bucket = \"states\"\n key = \"{root}\"\n }}\n}}\nvariable \"password\" {{}}\n"
        );
        std::fs::write(folder.join("main.tf"), backend)?;
        for name in (1..FILES_PER_ROOT).map(|number| format!("s{root}_{number}")) {
            std::fs::write(folder.join(format!("{name}.tf")), service(&name))?;
        }
    }
    let (ours, report) =
        measure(env!("CARGO_BIN_EXE_statekeep").as_ref(), "check --format json", tree.path(), 5)?;
    ensure!(
        report["files"] == ROOTS * FILES_PER_ROOT && report["roots"] == ROOTS,
        "check left some of the tree out"
    );
    let (theirs, report) =
        measure(&trivy, &format!("config --format json {OFFLINE} ."), tree.path(), 1)?;
    ensure!(
        report["Results"].as_array().is_some_and(|all| all.len() >= ROOTS),
        "trivy left some of the tree out"
    );
    let mut out = std::io::stdout();
    writeln!(out, "| Files | statekeep check | trivy config | Speed-up |\n|---|---|---|---|")?;
    Ok(writeln!(
        out,
        "| {} | {:.0} ms | {:.0} ms | {:.0} |",
        ROOTS * FILES_PER_ROOT,
        ours * 1e3,
        theirs * 1e3,
        theirs / ours
    )?)
}
