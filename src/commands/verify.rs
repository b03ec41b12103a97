use std::collections::HashSet;
use std::process::ExitCode;

use clap::Args;
use statekeep_api::{CheckPage, Damage};

use crate::output::{Output, count, note};
use crate::{FINDINGS, connect};

/// Reopen every stored version, quarantined write and plan, and name any damage
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep verify")]
pub struct Verify {}

impl Verify {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let client = connect::client().await?;
        note("Reopening everything that the server stores…");
        let checks = client.list::<CheckPage>("verify", &(), None).await?;
        let with_versions = checks.iter().filter(|check| check.versions > 0);
        let states = with_versions.map(|check| &check.path).collect::<HashSet<_>>().len();
        let versions: i64 = checks.iter().map(|check| check.versions).sum();
        let quarantined: i64 = checks.iter().map(|check| check.quarantined).sum();
        let damage: Vec<&Damage> = checks.iter().flat_map(|check| &check.damage).collect();
        let misfiled = super::audit::misfiled().await?;
        let is_sound = damage.is_empty() && misfiled.is_empty();
        let report = serde_json::json!({
            "ok": is_sound,
            "misfiled_events": misfiled,
                   "states": states,
                   "versions": versions,
                   "quarantined": quarantined,
        "plans": checks.iter().map(|check| check.plans).sum::<i64>(),
                   "damage": damage,
               });
        output.result(&report, || {
            let scope = [count(versions, "version"), count(states, "state"), count(quarantined, "quarantined write")];
            let [versions, states, quarantined] = scope;
            let verdict = match damage.len() {
                0 if is_sound => "no damage".into(),
                0 => "none is damaged, but the audit log was altered. Compare it with a copy kept elsewhere".into(),
                damaged => format!("{damaged} damaged. Take those from a backup, or `state restore` a sound version"),
            };
            let causes = damage.iter().map(|damage| &damage.cause).chain(misfiled.iter().map(|it| &it.message));
            let causes: String = causes.map(|cause| format!("{cause}\n")).collect();
            format!("{causes}Checked {versions} of {states} and {quarantined}: {verdict}.")
        })?;
        Ok(ExitCode::from(if is_sound { 0 } else { FINDINGS }))
    }
}
