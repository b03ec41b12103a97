//! `doctor` and `scan` on other people's backends.

mod azure;
mod gcs;
mod moving;
mod network;
mod s3;

use serde_json::{Value, json};

use crate::support::*;

type Variables = Vec<(&'static str, String)>;

fn cli(variables: &Variables, line: &str) -> Finished {
    finish(statekeep(line).envs(variables.clone()))
}

fn with(variables: &Variables, name: &'static str, value: &str) -> Variables {
    [variables.clone(), vec![(name, value.into())]].concat()
}

/// Asserts which layer fails, if any, and returns all that is said of it.
#[track_caller]
fn diagnosed(variables: &Variables, target: &str, layer: Option<&str>) -> Finished {
    let doctor = cli(variables, &format!("doctor {target} --format json"))
        .exits(if layer.is_some() { 2 } else { 0 });
    let report = doctor.json();
    assert_eq!(report["failed_layer"], json!(layer), "{report:#}");
    assert_eq!(
        report["layers"].as_array().unwrap().last().unwrap()["layer"],
        layer.unwrap_or("state")
    );
    let advice = report["next_step"].as_str().unwrap_or_default().to_lowercase();
    assert!(
        !matches!(layer, Some("dns" | "tcp" | "tls"))
            || advice.contains("more rights will not help") && !advice.contains("grant"),
        "{advice}"
    );
    doctor
}

/// The settings that do not pass, each with its status.
fn unsound(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap().iter().filter(|it| it["status"] != "pass");
    checks
        .map(|it| format!("{} {}", text(&it["name"]), text(&it["status"])))
        .collect::<Vec<_>>()
        .join(", ")
}

fn lock_record() -> String {
    let created = statekeep_api::Time::now().minus(std::time::Duration::from_secs(3 * 3600));
    changed(
        &serde_json::from_str(&lock_info("lock-7", APPLY)).unwrap(),
        json!({"Created": created}),
    )
    .to_string()
}

fn leaky(serial: i64, secret: &str) -> String {
    state_with(serial, &[("random_password", json!({"result": secret}))])
}

/// The files in which a scan finds something.
fn scanned(variables: &Variables, url: &str, secret: &str) -> Vec<String> {
    let scan = cli(variables, &format!("scan {url} --format json")).exits(2);
    assert_free_of(&(scan.stdout.clone() + &scan.stderr), &[secret.into()]);
    assert_eq!(scan.json()["unscanned"], json!([]));
    let mut files: Vec<String> = each(&scan.json()["findings"], "file")
        .as_array()
        .unwrap()
        .iter()
        .map(|it| text(it).split('=').next().unwrap().into())
        .collect();
    files.sort();
    files
}
