use clap::Args;
use statekeep_api::{Client, Purged};

use super::{Choice, table, warn_unscanned};
use crate::connect;
use crate::output::{Output, count, note};

/// Cut secrets out of a state's old versions and quarantined writes, for good
#[derive(Args)]
#[command(
    after_help = "Example:\n  statekeep secrets purge prod/app --retired --reason 'moved to Secrets Manager'"
)]
pub struct Purge {
    #[command(flatten)]
    choice: Choice,
    /// Why, for the audit log
    #[arg(long)]
    reason: String,
    /// Only list what would be cut out
    #[arg(long)]
    dry_run: bool,
}

impl Purge {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::long_timeout_client().await?;
        let mut request = statekeep_api::Purge {
            selection: self.choice.into(),
            reason: self.reason,
            dry_run: true,
        };
        let preview: Purged = client.post("secrets/purge", &request).await?;
        let path = &preview.path;
        let secrets = count(preview.secrets.len(), "secret");
        warn_unscanned(&preview.unscanned);
        if !preview.kept.is_empty() {
            note(format!(
                "Leaving {} that a quarantined write holds, which may be the only copy. Accept or discard it first; see `statekeep quarantine list {path}`.",
                count(preview.kept.len(), "secret")
            ));
        }
        if preview.secrets.is_empty() {
            return output.result(&preview, || {
                format!("{path} has no retired secret; nothing was changed.")
            });
        }
        if self.dry_run {
            return output.result(&preview, || table(&preview.secrets));
        }
        note(table(&preview.secrets));
        output.confirm(&format!(
            "Cut {secrets} out of the history of {path}? No restore will bring them back."
        ))?;
        // Just what was shown, whatever has been retired since.
        request.dry_run = false;
        request.selection.secrets =
            preview.secrets.iter().map(|secret| secret.id.clone()).collect();
        let purged = purge_between_applies(&client, &request).await?;
        output.result(&purged, || {
            format!(
                "Cut {secrets} out of {} of its versions and writes, and replaced its key.\n\
                 `statekeep secrets prove {path} --retired` checks that they are gone.",
                purged.rewritten
            )
        })
    }
}

/// Waits for an apply that is alive. The server's refusal says what to do about any other lock.
async fn purge_between_applies(
    client: &Client,
    request: &statekeep_api::Purge,
) -> anyhow::Result<Purged> {
    let path = &request.selection.path;
    let is_running =
        async || anyhow::Ok(client.status(path).await?.lock.is_some_and(|lock| lock.alive));
    loop {
        match client.post("secrets/purge", request).await {
            Err(error)
                if error.code() == Some(statekeep_api::Code::Locked) && is_running().await? =>
            {
                note(format!("Waiting for the apply that is running on {path}."));
                while is_running().await? {
                    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
                }
            }
            purged => return Ok(purged?),
        }
    }
}
