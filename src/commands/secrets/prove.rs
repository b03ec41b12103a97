use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use statekeep_api::{Proof, Selection};

use super::{Choice, content_name, table, warn_unscanned};
use crate::commands::audit::trusted_key;
use crate::output::{Output, count, one_line};
use crate::{FINDINGS, connect};

/// Search everything stored for a state for secrets that should be gone; exits 2 unless they are
#[derive(Args)]
#[command(
    after_help = "Example:\n  statekeep secrets prove prod/app --retired --format json > proof.json"
)]
pub struct Prove {
    #[command(flatten)]
    choice: Choice,
}

/// Check the signature of a proof that was saved as JSON
#[derive(Args)]
#[command(
    after_help = "Example:\n  statekeep secrets verify-proof proof.json --public-key audit.pub"
)]
pub struct VerifyProof {
    /// What `secrets prove --format json` printed
    file: PathBuf,
    /// The audit log's key, or a file that holds it [default: ask the server]
    #[arg(long, value_name = "KEY")]
    public_key: Option<String>,
}

impl Prove {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        // Kept as it came, since the signature also covers keys that this release does not know.
        let signed: serde_json::Value = connect::long_timeout_client()
            .await?
            .post("secrets/prove", &Selection::from(self.choice))
            .await?;
        let proof: Proof = serde_json::from_value(signed.clone())?;
        warn_unscanned(&proof.unscanned);
        output.result(&signed, || describe(&proof))?;
        Ok(ExitCode::from(if proof.passed { 0 } else { FINDINGS }))
    }
}

impl VerifyProof {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let not_a_proof =
            || format!("{} is not what `secrets prove --format json` prints", self.file.display());
        let signed: serde_json::Value = serde_json::from_str(&connect::read_text(&self.file)?)
            .ok()
            .with_context(not_a_proof)?;
        let Proof { path, time, passed, .. } =
            serde_json::from_value(signed.clone()).ok().with_context(not_a_proof)?;
        let genuine = Proof::is_signed(&signed, &trusted_key(self.public_key).await?);
        output.result(
            &serde_json::json!({"genuine": genuine, "passed": genuine && passed}),
            || match genuine {
                true => format!(
                    "The server signed this proof for {path} at {time}. It {}.",
                    if passed { "passed" } else { "failed" }
                ),
                false => "The proof was edited, or the key is another server's.".into(),
            },
        )?;
        Ok(ExitCode::from(if genuine && passed { 0 } else { FINDINGS }))
    }
}

fn describe(proof: &Proof) -> String {
    let Proof { path, time, .. } = proof;
    let mut lines = vec![format!(
        "Searched {}, {} and {} of {path} for {}, at {time}.",
        count(proof.versions, "version"),
        count(proof.quarantined, "quarantined write"),
        count(proof.plans, "stored plan"),
        count(proof.searched_for.len(), "secret")
    )];
    let mut by_content: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for survivor in &proof.found {
        by_content
            .entry((&survivor.plan_id, survivor.quarantine_id, survivor.version))
            .or_default()
            .push(&survivor.secret);
    }
    lines.extend(by_content.iter().map(|((plan, write, version), ids)| {
        let name =
            plan.as_ref().map_or_else(|| content_name(*version, *write), |id| format!("plan {id}"));
        format!("  {name} still holds {}", ids.join(" "))
    }));
    if !proof.remaining.is_empty() {
        lines.push(format!("\nOther secrets remain:\n{}", table(&proof.remaining)));
    }
    lines.extend(proof.elsewhere.iter().map(|other| {
        format!("\n{other} holds one of the same values; see `statekeep secrets list {other}`.")
    }));
    lines.push("\nThis cannot reach:".into());
    lines.extend(proof.out_of_reach.iter().map(|place| format!("  {}", one_line(place))));
    lines.push(match proof {
        Proof { passed: true, .. } => {
            "\nPassed: none of them is there. `--format json` gives this report with its signature."
                .into()
        }
        Proof { found, .. } if !found.is_empty() => format!(
            "\nFailed. `statekeep secrets purge {path} --retired` cuts them out of old versions."
        ),
        Proof { purge_unfinished: true, .. } => {
            "\nFailed: a purge has not finished. It goes on by itself; try again shortly.".into()
        }
        _ => "\nFailed: what could not be searched may hold them.".into(),
    });
    lines.join("\n")
}
