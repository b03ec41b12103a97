use std::path::PathBuf;

use anyhow::Context;
use clap::Args;
use statekeep_api::{PathQuery, Preview, RecoverQuery, StatePath, Version};
use statekeep_formats::state::{Header, with_lineage, with_serial};
use statekeep_runner::near;

use crate::output::{Output, note};
use crate::{connect, preview};

/// Store the errored.tfstate that a client left when it could not save
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep recover prod/network errored.tfstate")]
pub struct Recover {
    /// The state, such as prod/network
    path: StatePath,
    /// The file that the client left; one that OpenTofu encrypted works too
    file: PathBuf,
    /// Why, for the audit log; needed if you have operate but not write
    #[arg(long)]
    reason: Option<String>,
}

impl Recover {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let Self { path, file, reason } = self;
        let name = file.display().to_string();
        let content = connect::read_text(&file)?;
        let header = Header::read(content.as_bytes())
            .with_context(|| format!("{name} is not a state that a client left"))?;
        let client = connect::client().await?;
        let head = client.status(&path).await?.head;
        let content = bytes::Bytes::from(begun(content.into(), &header, head.as_ref())?);

        let query = PathQuery { path: path.clone() };
        let preview: Preview =
            client.upload("states/recover/preview", &query, content.clone()).await?;
        let question = format!("Make {name} the current version of {path}?");
        match &head {
            None => {
                if let Some(hint) = near::did_you_mean(&client, &path).await {
                    note(format!("{path} has no state yet. {hint}"));
                    output.confirm(&question)?;
                }
            }
            Some(head) if !header.lineage.is_empty() && header.lineage != head.lineage => {
                note(format!(
                    "{name} has another lineage than {path}, so it is probably another stack's."
                ));
                output.confirm("Put it in that path's quarantine?")?;
            }
            // Someone else may have applied since the file was left.
            Some(_) if !preview.forgotten.as_ref().is_some_and(Vec::is_empty) => {
                preview::show(&preview);
                output.confirm(&question)?;
            }
            Some(_) => {}
        }
        let query = RecoverQuery { path, reason, if_version: Some(preview.current_version) };
        preview::report(
            output,
            &client.upload("states/recover", &query, content).await?,
            &preview,
            &name,
        )?;
        note(format!("Run a plan to check it, then delete {name}: it holds the state's secrets."));
        Ok(())
    }
}

/// A first write that found the server down has no lineage and serial 0, which clients cannot tell
/// from no state when they check a saved plan. It gets what the client would have given it, or
/// what an earlier attempt did.
fn begun(state: Vec<u8>, header: &Header, head: Option<&Version>) -> anyhow::Result<Vec<u8>> {
    if header.encrypted || !header.lineage.is_empty() {
        return Ok(state);
    }
    let lineage = match head {
        Some(head) if head.origin == "recover" => head.lineage.clone(),
        _ => statekeep_seal::random_hex::<16>()?,
    };
    Ok(with_serial(&with_lineage(&state, &lineage)?, header.serial.max(1))?)
}
