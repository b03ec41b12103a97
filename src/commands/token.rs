use std::time::Duration;

use clap::Subcommand;
use statekeep_api::{CreateToken, CreatedToken, Grant, RevokeToken, Time, TokenPage};

use crate::connect;
use crate::output::{Limit, Output, note};

/// Create, list and revoke tokens
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep token create ci --grant 'write:staging/**'")]
pub enum Token {
    /// Make a token and print it, once
    #[command(after_help = "Example:
  statekeep token create ci --grant 'write:staging/**' --grant 'plan:prod/**' --ttl 90d

Roles:
  plan     Read the current state and lock it for a plan
  read     Read any version
  write    plan and read; any lock and write
  audit    History, locks, quarantine lists and events, without content
  operate  audit; force-unlock, restore, quarantine and forced pushes
  admin    Tokens, deletion and verify. On ** it can mint any role
docs/access.md has the whole table.")]
    Create {
        /// Shown on locks, versions and events
        name: String,
        /// A role on the paths that match: * is one segment, ** any number
        #[arg(long, required = true, num_args = 1.., value_name = "ROLE:GLOB")]
        grant: Vec<Grant>,
        /// How long it lasts, such as 12h, or never
        #[arg(long, default_value = "30d", value_parser = parse_ttl)]
        ttl: Ttl,
    },
    /// List tokens, without their secrets
    #[command(after_help = "Example:\n  statekeep token list")]
    List(Limit),
    /// Make a token stop working at once
    #[command(after_help = "Example:\n  statekeep token revoke ci")]
    Revoke {
        /// The token's name
        name: String,
    },
}

#[derive(Clone)]
pub struct Ttl(Option<Duration>);

fn parse_ttl(text: &str) -> Result<Ttl, &'static str> {
    if text == "never" {
        return Ok(Ttl(None));
    }
    humantime::parse_duration(text)
        .map(Some)
        .map(Ttl)
        .map_err(|_| "write a duration such as 12h or 30d, or never")
}

pub fn grants(grants: &[Grant]) -> String {
    grants.iter().map(Grant::to_string).collect::<Vec<_>>().join(" ")
}

fn standing(token: &statekeep_api::Token) -> String {
    match (token.revoked_at, token.expires_at) {
        (Some(revoked), expiry) if Some(revoked) != expiry => format!("revoked {revoked}"),
        (_, Some(expiry)) if expiry <= Time::now() => format!("expired {expiry}"),
        (_, Some(expiry)) => format!("valid until {expiry}"),
        (_, None) => "valid until revoked".into(),
    }
}

impl Token {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::client()?;
        match self {
            Self::Create { name, grant, ttl: Ttl(ttl) } => {
                let request =
                    CreateToken { name, grants: grant, ttl_seconds: ttl.map(|ttl| ttl.as_secs()) };
                let created: CreatedToken = client.post("tokens", &request).await?;
                note(format!(
                    "Token {} is {}. It cannot be shown again.",
                    request.name,
                    standing(&created.details)
                ));
                output.result(&created, || created.token.clone())
            }
            Self::List(Limit { limit }) => {
                let tokens = client.list::<TokenPage>("tokens", &(), limit).await?;
                let heading = ["NAME", "PRINCIPAL", "STATUS", "CREATED BY", "GRANTS"];
                output.list(("tokens", &tokens), "There are no tokens.", heading, |token| {
                    let (name, principal) = (token.name.clone(), token.principal.clone());
                    [
                        name,
                        principal,
                        standing(token),
                        token.created_by.clone(),
                        grants(&token.grants),
                    ]
                })
            }
            Self::Revoke { name } => {
                let token: statekeep_api::Token =
                    client.post("tokens/revoke", &RevokeToken { name }).await?;
                output.result(&token, || format!("Token {}: {}.", token.name, standing(&token)))
            }
        }
    }
}
