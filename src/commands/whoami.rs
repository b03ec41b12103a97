use clap::Args;
use statekeep_api::Identity;

use super::token::grants;
use crate::connect;
use crate::output::{Output, columns};

/// Show who the server takes you for, and what you may do
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep whoami")]
pub struct Whoami {}

impl Whoami {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::client()?;
        let identity: Identity = client.get("whoami", &()).await?;
        let rows = [
            ("Name", identity.name.clone()),
            ("Principal", identity.principal.clone()),
            ("Server", client.url().into()),
            (
                "Expires",
                identity.expires_at.map_or_else(|| "never".into(), |time| time.to_string()),
            ),
            ("Grants", grants(&identity.grants)),
        ];
        output.result(&identity, || columns(rows.map(|(name, value)| [name.into(), value])))
    }
}
