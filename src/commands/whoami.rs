use clap::Args;
use statekeep_api::Identity;

use super::token::grants;
use crate::connect::Connection;
use crate::output::{Output, columns};
use crate::render::text::provenance_rows;

/// Show who the server takes you for, what you may do, and why not more
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep whoami\n\nIt exits with 1 if you have no grant.")]
pub struct Whoami {}

impl Whoami {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let Connection { client, origin, .. } = Connection::from_environment().await?;
        let identity: Identity = client.get("whoami", &()).await.map_err(|error| {
            let failed = format!("the token from {origin} is refused");
            match error.code() {
                Some(statekeep_api::Code::Unauthenticated) => {
                    anyhow::Error::new(error).context(failed)
                }
                _ => error.into(),
            }
        })?;
        let expires = identity.expires_at.map_or_else(|| "never".into(), |time| time.to_string());
        let mut rows = vec![
            ("Name", identity.name.clone()),
            ("Principal", identity.principal.clone()),
            ("Server", client.url().into()),
            ("Token from", origin.into()),
            ("Expires", expires),
            ("Address", identity.source.clone().unwrap_or_else(|| "unknown".into())),
        ];
        rows.extend(provenance_rows(&identity.provenance));
        rows.push((
            "Grants",
            if identity.grants.is_empty() { "none".into() } else { grants(&identity.grants) },
        ));
        rows.extend(identity.emergency_access.iter().map(|access| {
            ("Break-glass", format!("write:{} until {}", access.path, access.expires_at))
        }));
        rows.extend(identity.unmet.iter().map(|reason| ("Missed a grant", reason.clone())));
        output.result(&identity, || {
            columns(rows.into_iter().map(|(name, value)| [name.into(), value]))
        })?;
        anyhow::ensure!(
            !identity.grants.is_empty(),
            "no grant applies: {}. An admin sees the grants with `statekeep access PATH`",
            identity.unmet.join(", or ")
        );
        Ok(())
    }
}
