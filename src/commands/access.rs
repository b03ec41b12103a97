use clap::Args;
use statekeep_api::{AccessEntry, PathQuery};

use super::token::networks;
use crate::connect;
use crate::locate::Which;
use crate::output::{Output, columns, note, or_dash};

/// List who can read, write, approve and break locks on a path, and from where
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep access prod/network")]
pub struct Access {
    #[command(flatten)]
    which: Which,
}

fn row(entry: &AccessEntry) -> [String; 5] {
    let claims = entry.claims.iter().map(|(name, values)| format!("{name}={}", values.join("|")));
    let claims = claims.collect::<Vec<_>>().join(" ");
    let who = entry.issuer.as_ref().map(|issuer| match claims.is_empty() {
        true => format!("{issuer}: anyone"),
        false => format!("{issuer}: {claims}"),
    });
    [
        format!("{} {}", entry.kind, entry.name),
        or_dash(Some(entry.can.join(" ")).filter(|can| !can.is_empty())),
        networks(&entry.networks),
        or_dash(entry.expires_at),
        or_dash(who),
    ]
}

impl Access {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let query = PathQuery { path: self.which.path()? };
        let access: statekeep_api::Access = connect::client().await?.get("access", &query).await?;
        output.result(&access, || {
            if access.protected {
                note(format!(
                    "{} is protected, so the write role changes nothing there.",
                    access.path
                ));
            }
            let heading = ["WHO", "CAN", "FROM", "UNTIL", "CLAIMS"].map(String::from);
            columns([heading].into_iter().chain(access.entries.iter().map(row)))
        })
    }
}
