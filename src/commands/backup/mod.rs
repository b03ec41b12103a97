mod restore;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Subcommand};
use statekeep_api::{BackupKept, BackupPage, Client};
use statekeep_server::Archive;
use statekeep_server::config::Config;
use statekeep_server::storage::Item;

use crate::connect;
use crate::output::{self, Limit, Output, or_dash};

/// Take, rehearse and restore sealed backups
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep backup create statekeep.backup")]
pub enum Backup {
    /// Take a backup while the server goes on serving
    #[command(after_help = "Examples:
  statekeep backup create statekeep.backup
  statekeep backup create s3://acme-backups/statekeep/monday.backup
  statekeep backup create")]
    Create {
        /// A new file, or an s3://, gs:// or az:// URL [default: the server's own place for backups]
        #[arg(value_name = "FILE")]
        to: Option<String>,
    },
    /// List the backups that the server knows of, newest first
    #[command(after_help = "Example:\n  statekeep backup list")]
    List {
        #[command(flatten)]
        limit: Limit,
    },
    Verify(verify::Verify),
    Restore(restore::Restore),
}

/// The keys for an archive that is opened with no server.
#[derive(Args)]
pub struct Keys {
    /// A root key file; repeat it for a backup taken during a rotation
    #[arg(long, value_name = "FILE")]
    key_file: Vec<PathBuf>,
    /// A server's configuration, for its keys and its database
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Keys {
    fn config(self, data: Option<PathBuf>) -> anyhow::Result<Config> {
        let mut config = super::serve::configured(self.config.as_deref(), data)?;
        config.key_files = self.key_file;
        Ok(config)
    }
}

impl Backup {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        match self {
            Self::Create { to } => {
                let client = connect::long_timeout_client().await?;
                let backup = match to {
                    Some(to) => download(&client, &Item::parse(&to)?).await?,
                    None => client.post("backups", &()).await?,
                };
                output.result(&backup, || {
                    format!(
                        "Backup {} is at {} ({}).\nIt opens only with key {}; keep that somewhere else. \
                         `statekeep backup verify` rehearses the restore.",
                        backup.id,
                        or_dash(backup.location.as_ref()),
                        or_dash(backup.size.map(output::size)),
                        backup.root_keys.join(" and key ")
                    )
                })?;
            }
            Self::List { limit } => list(output, limit).await?,
            Self::Verify(verify) => return verify.execute(output).await,
            Self::Restore(restore) => restore.execute(output).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

async fn download(client: &Client, item: &Item) -> anyhow::Result<statekeep_api::Backup> {
    item.require_new().await?;
    let download = client.download("backups/archive", &()).await?;
    let pieces = futures_util::stream::unfold(download, async |mut download| {
        download.next().await.transpose().map(|piece| (piece, download))
    });
    item.put(pieces).await?;
    let archive = Archive::read(item.open().await?).await?;
    let id = archive.header.id.clone();
    let kept =
        BackupKept { id, location: item.to_string(), size: archive.check_whole().await? as i64 };
    Ok(client.post("backups/confirm", &kept).await?)
}

async fn list(output: &Output, limit: Limit) -> anyhow::Result<()> {
    let backups = connect::client().await?.list::<BackupPage>("backups", &(), limit.limit).await?;
    let heading = ["ID", "TAKEN", "BY", "SIZE", "KEYS", "REHEARSED", "LOCATION"];
    output.list(("backups", &backups), "No backup has been taken.", heading, |backup| {
        let verdict = if backup.failed_rehearsal { "FAILED " } else { "" };
        let rehearsal = backup.verified_at.zip(backup.verified_by.as_ref());
        [
            backup.id.clone(),
            backup.created_at.to_string(),
            backup.made_by.clone(),
            or_dash(backup.size.map(output::size)),
            backup.root_keys.join(", "),
            rehearsal.map_or("never".into(), |(time, who)| format!("{verdict}{time} by {who}")),
            or_dash(backup.location.as_ref()),
        ]
    })
}
