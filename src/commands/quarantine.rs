use std::path::PathBuf;

use anyhow::bail;
use clap::{Args, Subcommand};
use statekeep_api::{
    AcceptWrite, Client, DiscardWrite, Glob, Preview, QuarantineFilter, QuarantinePage,
    QuarantineQuery, QuarantinedWrite, StatePath,
};

use crate::output::{self, Limit, Output, count, or_dash};
use crate::{connect, preview};

/// Decide on writes that the server refused and kept
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep quarantine list prod/network")]
pub enum Quarantine {
    /// List the writes that wait for a decision
    #[command(after_help = "Example:\n  statekeep quarantine list prod/network")]
    List {
        /// Only this path, or those that match this glob
        path: Option<Glob>,
        /// Include accepted and discarded ones
        #[arg(long)]
        all: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print a write exactly as it arrived, secrets and all
    #[command(
        after_help = "Example:\n  statekeep quarantine get prod/network 1 --output refused.tfstate"
    )]
    Get {
        #[command(flatten)]
        which: WhichWrite,
        /// Write a new file with mode 0600 in place of printing
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Make a write the current version, after listing what that forgets
    #[command(
        after_help = "Example:\n  statekeep quarantine accept prod/network 1 --reason 'the apply outlived its lock'"
    )]
    Accept {
        #[command(flatten)]
        which: WhichWrite,
        /// Why, for the audit log
        #[arg(long, required_unless_present = "dry_run")]
        reason: Option<String>,
        /// Only list what would be forgotten
        #[arg(long)]
        dry_run: bool,
    },
    /// Destroy a write for good
    #[command(
        after_help = "Example:\n  statekeep quarantine discard prod/network 1 --reason 'pushed to the wrong path'"
    )]
    Discard {
        #[command(flatten)]
        which: WhichWrite,
        /// Why, for the audit log
        #[arg(long)]
        reason: String,
    },
}

#[derive(Args)]
pub struct WhichWrite {
    /// The state, such as prod/network
    path: StatePath,
    /// From `quarantine list` [default: the only one that waits]
    id: Option<i64>,
}

impl WhichWrite {
    async fn resolve(self, client: &Client) -> anyhow::Result<QuarantineQuery> {
        let Self { path, id } = self;
        if let Some(id) = id {
            return Ok(QuarantineQuery { path, id });
        }
        let filter = QuarantineFilter { path: Some(path.as_str().parse()?), all: false };
        match &client.list::<QuarantinePage>("quarantine", &filter, None).await?[..] {
            [only] => Ok(QuarantineQuery { path, id: only.id }),
            [] => bail!("{path} has no write in quarantine"),
            many => bail!(
                "{path} has {} in quarantine; add an id from `statekeep quarantine list {path}`",
                count(many.len(), "write")
            ),
        }
    }
}

impl Quarantine {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = &connect::client().await?;
        match self {
            Self::List { path, all, limit } => {
                list(client, output, QuarantineFilter { path, all }, limit).await
            }
            Self::Get { which, output: file } => {
                let download =
                    client.download("quarantine/content", &which.resolve(client).await?).await?;
                output::save(&download.whole().await?, file.as_deref())
            }
            Self::Accept { which, reason, dry_run } => {
                let query = which.resolve(client).await?;
                let preview: Preview = client.get("quarantine/accept/preview", &query).await?;
                preview::show(&preview);
                if dry_run {
                    return output.result(&preview, String::new);
                }
                let QuarantineQuery { path, id } = query;
                output.confirm(&format!(
                    "Make quarantined write {id} the current version of {path}?"
                ))?;
                let reason = reason.unwrap_or_default();
                let request =
                    AcceptWrite { path, id, reason, if_version: Some(preview.current_version) };
                let saved = client.post("quarantine/accept", &request).await?;
                preview::report(output, &saved, &preview, &format!("Quarantined write {id}"))
            }
            Self::Discard { which, reason } => {
                let QuarantineQuery { path, id } = which.resolve(client).await?;
                output.confirm(&format!("Destroy quarantined write {id} of {path}? It may be the only record of what its run created."))?;
                let write: QuarantinedWrite =
                    client.post("quarantine/discard", &DiscardWrite { path, id, reason }).await?;
                output.result(&write, || format!("Discarded write {id} of {}.", write.path))
            }
        }
    }
}

async fn list(
    client: &Client,
    output: &Output,
    filter: QuarantineFilter,
    limit: Limit,
) -> anyhow::Result<()> {
    let writes = client.list::<QuarantinePage>("quarantine", &filter, limit.limit).await?;
    let heading = ["PATH", "ID", "SERIAL", "RESOURCES", "RECEIVED", "FROM", "STATUS", "CAUSE"];
    output.list(("writes", &writes), "No write is in quarantine.", heading, |write| {
        [
            write.path.to_string(),
            write.id.to_string(),
            write.serial.to_string(),
            or_dash(write.resources),
            write.received_at.to_string(),
            write.author.clone(),
            write.status.clone(),
            output::first_sentence(&write.message),
        ]
    })
}
