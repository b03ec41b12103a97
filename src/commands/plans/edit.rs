use clap::{Args, Subcommand};
use statekeep_api::{Client, EditState, Plan, Review, StatePath};

use super::review;
use crate::output::Output;

/// Submit a change to the state alone, for approval like any plan
#[derive(Args)]
#[command(after_help = "Example:
  statekeep state edit prod/app rm 'aws_instance.web[2]'

It prints the review. Once that is approved, `statekeep apply ID` makes the change, from any folder.")]
pub struct Edit {
    /// The state, such as prod/app
    path: StatePath,
    #[command(subcommand)]
    change: Change,
}

#[derive(Subcommand)]
enum Change {
    /// Forget modules, resources or instances, and leave them in existence
    #[command(after_help = "Example:\n  statekeep state edit prod/app rm module.old")]
    Rm {
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
    },
    /// Give a module, resource or instance another address
    #[command(
        after_help = "Example:\n  statekeep state edit prod/app mv aws_instance.web 'aws_instance.web[0]'"
    )]
    Mv { from: String, to: String },
    /// Hand a provider's resources to another
    #[command(
        after_help = "Example:\n  statekeep state edit prod/app replace-provider acme/dns hashicorp/dns"
    )]
    ReplaceProvider { from: String, to: String },
}

pub async fn submit(client: &Client, request: &EditState) -> anyhow::Result<Review> {
    let Plan { id, .. } = client.post("edits", request).await?;
    Ok(client.review(id).await?)
}

impl Edit {
    pub async fn execute(self, client: &Client, output: &Output) -> anyhow::Result<()> {
        let edit = match self.change {
            Change::Rm { addresses } => statekeep_api::Edit::Rm { addresses },
            Change::Mv { from, to } => statekeep_api::Edit::Mv { from, to },
            Change::ReplaceProvider { from, to } => {
                statekeep_api::Edit::ReplaceProvider { from, to }
            }
        };
        review::print(
            output,
            &submit(client, &EditState { path: self.path, edit, evicts: false }).await?,
        )
    }
}
