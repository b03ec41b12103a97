//! tflint, trivy and checkov.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::Value;
use statekeep_api::child;
use statekeep_check::report::Severity;

use super::{Finding, Missing, Outcome, Step, run};

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// With the nearest `.tflint.hcl` up to `top` or that of the checkout, since tflint looks only in its own folder.
pub fn tflint(folder: &Path, top: &Path) -> Result<Outcome, Missing> {
    let top = statekeep_check::git::top(top).unwrap_or(top);
    let settings = statekeep_check::files::nearest_within(folder, top, ".tflint.hcl");
    let mut command = child::command("tflint");
    // Local modules get a run of their own, and remote ones are not in this folder.
    command.args(["--format=json", "--call-module-type=none"]);
    command.args(settings.map(|file| format!("--config={}", file.display())));
    let ran = run(&mut command, folder)?;
    let Ok(report) = serde_json::from_str::<Value>(&ran.stdout) else {
        return Ok(ran.unknown("tflint"));
    };
    let finding = |issue: &Value| Finding {
        step: Step::Tflint,
        file: text(&issue["range"]["filename"]),
        line: issue["range"]["start"]["line"].as_u64(),
        rule: text(&issue["rule"]["name"]),
        severity: match issue["rule"]["severity"].as_str() {
            Some("error") => Severity::High,
            Some("warning") => Severity::Medium,
            _ => Severity::Low,
        },
        message: text(&issue["message"]),
    };
    let unknown = items(&report["errors"]).map(|error| {
        format!("tflint: {}", text(error.get("summary").unwrap_or(&error["message"])))
    });
    Ok(Outcome {
        findings: items(&report["issues"]).map(finding).collect(),
        unknown: unknown.collect(),
    })
}

pub fn security(folder: &Path) -> Result<Outcome, Missing> {
    trivy(folder).or_else(|_| checkov(folder)).map_err(|_| Missing("trivy or checkov".into()))
}

fn trivy(folder: &Path) -> Result<Outcome, Missing> {
    let arguments = [
        "config",
        "--format=json",
        "--misconfig-scanners=terraform",
        "--skip-dirs=**/.terraform",
        "--exit-code=0",
        ".",
    ];
    let ran = run(child::command("trivy").args(arguments).env_remove("TRIVY_QUIET"), folder)?;
    let Some(report) =
        serde_json::from_str::<Value>(&ran.stdout).ok().filter(|_| ran.code == Some(0))
    else {
        return Ok(ran.unknown("trivy"));
    };
    let results = items(&report["Results"])
        .flat_map(|file| items(&file["Misconfigurations"]).map(move |it| (file, it)));
    let finding = |(file, it): (&Value, &Value)| Finding {
        step: Step::Security,
        file: text(&file["Target"]),
        line: it["CauseMetadata"]["StartLine"].as_u64(),
        rule: text(&it["ID"]),
        severity: match it["Severity"].as_str() {
            Some("CRITICAL" | "HIGH") => Severity::High,
            Some("MEDIUM") => Severity::Medium,
            _ => Severity::Low,
        },
        message: text(&it["Title"]),
    };
    // It exits 0 on what it cannot load, and says so only in its log, whose further fields quote the code.
    let faults = ran.stderr.lines().filter_map(|line| {
        line.split_once("\tERROR\t[terraform")?.1.split_once("] ")?.1.split('\t').next()
    });
    let unknown: BTreeSet<String> = faults.map(|fault| format!("trivy: {fault}")).collect();
    Ok(Outcome { findings: results.map(finding).collect(), unknown: unknown.into_iter().collect() })
}

fn checkov(folder: &Path) -> Result<Outcome, Missing> {
    let ran = run(
        child::command("checkov").args([
            "--directory=.",
            "--framework=terraform",
            "--output=json",
            "--skip-download",
        ]),
        folder,
    )?;
    let Ok(report) = serde_json::from_str::<Value>(&ran.stdout) else {
        return Ok(ran.unknown("checkov"));
    };
    let finding = |it: &Value| Finding {
        step: Step::Security,
        file: text(&it["file_path"]).trim_start_matches('/').into(),
        line: it["file_line_range"][0].as_u64(),
        rule: text(&it["check_id"]),
        // Without its maker's service it grades nothing.
        severity: Severity::Medium,
        message: text(&it["check_name"]),
    };
    let unparsed = report.get("summary").unwrap_or(&report)["parsing_errors"]
        .as_u64()
        .filter(|count| *count > 0);
    let mut unknown = Vec::from_iter(
        unparsed.map(|count| format!("checkov: {count} of the files could not be parsed")),
    );
    unknown.extend(
        ran.stderr
            .contains("Failed to download module")
            .then(|| "checkov: a remote module was not loaded".into()),
    );
    Ok(Outcome {
        findings: items(&report["results"]["failed_checks"]).map(finding).collect(),
        unknown,
    })
}
