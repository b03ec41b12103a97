use std::path::PathBuf;

use clap::Args;
use statekeep_api::Event;
use statekeep_server::storage::Item;
use statekeep_server::{Archive, Restored, Rollback, restore};

use super::Keys;
use crate::commands::audit::each_shipped_line;
use crate::output::{Output, count, note};

const IN_GENERAL: &str = "\
  - Secrets purged since are in history again. Purge them again.
  - Tokens and principals revoked since work again. Revoke them again.
  - Approvals used since would count again, so every open plan is void.
  - Versions written since are gone, and a client may hold a later serial. Plan each stack
    before you apply; `statekeep recover` takes in a newer state file.
--audit with the shipped audit log names each of these.";

/// Restore a backup into a new data folder or an empty database, with no server running
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep backup restore statekeep.backup --data /var/lib/statekeep --key-file root.key
  statekeep backup restore s3://acme-backups/statekeep/monday.backup --config statekeep.hcl

Environment:
  STATEKEEP_DATABASE_URL  Restore into PostgreSQL in place of SQLite")]
pub struct Restore {
    /// An archive, or its s3://, gs:// or az:// URL
    #[arg(value_name = "FILE")]
    archive: String,
    /// The data folder of the server to be [default: ~/.local/share/statekeep]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    keys: Keys,
    /// The shipped audit log, as a file or a folder, to name what the restore undoes
    #[arg(long, value_name = "PATH")]
    audit: Option<PathBuf>,
}

impl Restore {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let item = Item::parse(&self.archive)?;
        let config = self.keys.config(self.data)?;
        let last_event = Archive::read(item.open().await?).await?.header.audit_seq;
        let mut undone = None;
        if let Some(log) = &self.audit {
            let rollback = undone.insert(Rollback::default());
            let mut latest = 0;
            each_shipped_line(log, |line| {
                let Ok(event) = serde_json::from_str::<Event>(line) else { return };
                latest = latest.max(event.seq);
                if event.seq > last_event {
                    rollback.add(&event);
                }
            })?;
            anyhow::ensure!(
                latest > last_event && rollback.events >= (latest - last_event) as u64,
                "{} lacks events that followed the backup's last, {last_event}, so it cannot say what is undone. \
                 Name the whole shipped log, uncompressed, or leave --audit out; nothing was restored",
                log.display()
            );
        }
        note("Checking the whole archive, then restoring it…");
        let restored = restore(&config, &item).await?;
        let mut report = serde_json::to_value(&restored)?;
        report["undone"] = serde_json::to_value(&undone)?;
        output.result(&report, || describe(&restored, undone.as_ref()))
    }
}

fn describe(restored: &Restored, undone: Option<&Rollback>) -> String {
    let Restored { backup, states, versions, voided_plans, locked } = restored;
    let mut lines = vec![
        format!(
            "Restored {} with {}, as of {}.",
            count(states, "state"),
            count(versions, "version"),
            backup.created_at
        ),
        "\nThis undoes whatever happened after that:".into(),
    ];
    match undone {
        None => lines.push(format!("  {IN_GENERAL}")),
        Some(undone) => lines.extend(itemise(undone)),
    }
    lines.push(String::new());
    if *voided_plans > 0 {
        lines.push(format!("Voided {}.", count(voided_plans, "open plan")));
    }
    lines.extend(locked.iter().map(|path| {
        format!("{path} was locked then, and still is; see `statekeep lock list {path}`.")
    }));
    lines.push("Retention rests for 7 days. Later backups are unknown here: keep their keys, and remove them yourself.".into());
    lines.push("Start the server on it. Earlier tokens work; `serve --new-admin-token` makes a new admin token.".into());
    lines.join("\n")
}

fn itemise(undone: &Rollback) -> Vec<String> {
    let mut lines = Vec::new();
    lines.extend(
        undone
            .purged_paths
            .iter()
            .map(|path| format!("The secrets purged from {path} are back. Purge them again.")),
    );
    lines.extend(
        undone
            .revoked_tokens
            .iter()
            .map(|name| format!("The revoked token {name} works again. Revoke it again.")),
    );
    lines.extend(
        undone
            .revoked_principals
            .iter()
            .map(|name| format!("The revoked {name} is let in again. Revoke it again.")),
    );
    lines.extend(
        undone
            .used_plans
            .iter()
            .map(|id| format!("Plan {id} was applied, and the store does not know it.")),
    );
    lines.extend(undone.later_serials.iter().map(|(path, serial)| {
        format!("{path} had reached serial {serial}. Plan it before you apply.")
    }));
    lines.push(format!(
        "The shipped log has {} in all; the last seconds may be missing from it.",
        count(undone.events, "later event")
    ));
    lines.into_iter().map(|line| format!("  - {line}")).collect()
}
