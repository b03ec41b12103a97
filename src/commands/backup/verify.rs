use std::process::ExitCode;

use clap::Args;
use statekeep_api::{ArchiveQuery, ClientError, Code, Rehearsal, WhichBackup};
use statekeep_server::storage::Item;
use statekeep_server::{Archive, verify_alone};
use tokio_util::io::ReaderStream;

use super::Keys;
use crate::commands::key::reopened;
use crate::output::{Output, count, note};
use crate::{FINDINGS, connect};

/// Rehearse a restore in a place of its own, and decrypt everything in the backup
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep backup verify
  statekeep backup verify statekeep.backup
  statekeep backup verify statekeep.backup --key-file root.key

The server rehearses, and records who asked and when. With --key-file or --config
this machine does, which also proves your own copy of the key.")]
pub struct Verify {
    /// An archive, or its s3://, gs:// or az:// URL [default: the latest that the server has stored]
    #[arg(value_name = "FILE")]
    archive: Option<String>,
    /// One that the server has stored, from `backup list`
    #[arg(long, conflicts_with_all = ["archive", "key_file", "config"])]
    id: Option<String>,
    #[command(flatten)]
    keys: Keys,
}

impl Verify {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let rehearsal = match self.rehearse().await {
            Err(error) if is_finding(&error) => {
                let report = serde_json::json!({ "ok": false, "reopened": { "damaged": 1, "damage": [error.to_string()] } });
                output.result(&report, || format!("The backup cannot be restored: {error}"))?;
                return Ok(FINDINGS.into());
            }
            other => other?,
        };
        output.result(&rehearsal, || describe(&rehearsal))?;
        Ok(ExitCode::from(if rehearsal.ok { 0 } else { FINDINGS }))
    }

    async fn rehearse(self) -> anyhow::Result<Rehearsal> {
        let item = self.archive.as_deref().map(Item::parse).transpose()?;
        note("Restoring a copy, and decrypting everything in it…");
        if self.keys.config.is_some() || !self.keys.key_file.is_empty() {
            let item =
                item.ok_or_else(|| anyhow::anyhow!("name the archive that the keys are for"))?;
            return verify_alone(&self.keys.config(None)?, &item).await;
        }
        let client = connect::long_timeout_client().await?;
        let Some(item) = item else {
            return Ok(client.post("backups/verify", &WhichBackup { id: self.id }).await?);
        };
        // Some other file, perhaps with secrets in it, is not sent anywhere.
        Archive::read(item.open().await?).await?;
        let body =
            reqwest::Body::wrap_stream(ReaderStream::with_capacity(item.open().await?, 1 << 16));
        Ok(client
            .upload(
                "backups/archive/verify",
                &ArchiveQuery { location: Some(item.to_string()) },
                body,
            )
            .await?)
    }
}

fn is_finding(error: &anyhow::Error) -> bool {
    let local = error.downcast_ref::<statekeep_server::Error>().map(|error| error.code);
    let code = local.or_else(|| error.downcast_ref::<ClientError>()?.code());
    matches!(code, Some(Code::BadArchive | Code::WrongKey | Code::Damaged))
}

fn describe(rehearsal: &Rehearsal) -> String {
    let Rehearsal { backup, reopened: all, .. } = rehearsal;
    let mut lines = all.damage.clone();
    let name = format!("Backup {} of {}", backup.id, backup.created_at);
    lines.push(match rehearsal.ok {
        true => format!(
            "{name} restores: {} with {} open, and so do {}; its {} verify.",
            count(rehearsal.states, "state"),
            reopened(all),
            count(rehearsal.records, "sealed record"),
            count(rehearsal.events, "audit event")
        ),
        false => format!("{name} does not restore whole: {}.", count(all.damaged, "problem")),
    });
    lines.push(match &backup.verified_by {
        Some(who) => format!("The server has recorded this rehearsal by {who}."),
        None => "No server took part, so this rehearsal is not on record.".into(),
    });
    lines.join("\n")
}
