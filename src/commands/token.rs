use std::time::Duration;

use clap::Subcommand;
use statekeep_api::{
    CreateToken, CreatedToken, Grant, Network, Revocation, RevokePrincipal, RevokeToken, Time,
    TokenPage,
};

use crate::connect;
use crate::output::{Limit, Output, count, note};

/// Create, list and revoke tokens
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep token create ci --grant 'write:staging/**'")]
pub enum Token {
    /// Make a token and print it, once
    #[command(after_help = "Example:
  statekeep token create ci --grant 'write:staging/**' --grant 'plan:prod/**' --ttl 90d

Roles:
  outputs  The outputs that are not sensitive; sensitive-outputs adds the others
  plan     Read the current state, lock it for a plan, and submit plans
  read     Read any version
  write    plan and read; any lock and write
  approve  Review, approve and reject plans
  apply    Apply approved plans
  audit    History, locks, quarantine lists and events, without content
  operate  audit; breaking locks, break-glass, restore, quarantine and forced pushes
  admin    Tokens, deletion and verify. On ** it can mint any role
docs/access.md has the whole table.")]
    Create {
        /// Shown on locks, versions and events
        name: String,
        /// A role on the paths that match: * is one segment, ** any number
        #[arg(long, required = true, num_args = 1.., value_name = "ROLE:GLOB")]
        grant: Vec<Grant>,
        /// Accept it only from these networks, such as 10.20.0.0/16
        #[arg(long, num_args = 1.., value_name = "CIDR")]
        network: Vec<Network>,
        /// How long it lasts, such as 12h, or never
        #[arg(long, default_value = "30d", value_parser = parse_ttl)]
        ttl: Ttl,
    },
    /// List tokens, without their secrets
    #[command(after_help = "Example:\n  statekeep token list")]
    List(Limit),
    /// Make a token stop working at once
    #[command(after_help = "Examples:
  statekeep token revoke ci
  statekeep token revoke --principal 'https://gitlab.com#project_path:acme/infra:ref_type:branch:ref:main'")]
    Revoke {
        /// The token's name
        #[arg(required_unless_present = "principal")]
        name: Option<String>,
        /// In place of a token: every JWT, login and run credential that this principal holds now
        #[arg(long, conflicts_with = "name")]
        principal: Option<String>,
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

pub fn networks(networks: &[Network]) -> String {
    match networks {
        [] => "anywhere".into(),
        _ => networks.iter().map(Network::to_string).collect::<Vec<_>>().join(" "),
    }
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
        let client = connect::client().await?;
        match self {
            Self::Create { name, grant, network, ttl: Ttl(ttl) } => {
                let request = CreateToken {
                    name,
                    grants: grant,
                    networks: network,
                    ttl_seconds: ttl.map(|ttl| ttl.as_secs()),
                };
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
                let heading = ["NAME", "PRINCIPAL", "STATUS", "CREATED BY", "FROM", "GRANTS"];
                output.list(("tokens", &tokens), "There are no tokens.", heading, |token| {
                    let name = token.name.clone();
                    let principal = token.principal.clone();
                    [
                        name,
                        principal,
                        standing(token),
                        token.created_by.clone(),
                        networks(&token.networks),
                        grants(&token.grants),
                    ]
                })
            }
            Self::Revoke { name: None, principal } => {
                let request = RevokePrincipal { principal: principal.unwrap_or_default() };
                let revoked: Revocation = client.post("principals/revoke", &request).await?;
                output.result(&revoked, || {
                    format!(
                        "Ended {} of {}, and every JWT issued to it so far. To keep it out, remove its grant, or disable it at its issuer.",
                        count(revoked.credentials, "credential"),
                        revoked.principal
                    )
                })
            }
            Self::Revoke { name: Some(name), .. } => {
                let token: statekeep_api::Token =
                    client.post("tokens/revoke", &RevokeToken { name }).await?;
                output.result(&token, || format!("Token {}: {}.", token.name, standing(&token)))
            }
        }
    }
}
