mod browser;

use anyhow::{Context, bail};
use clap::Args;
use statekeep_api::{
    Client, ClientError, Credential, EndedCredential, Exchange, LoginIssuer, LoginIssuers, Purpose,
};
use statekeep_server::oauth::Provider;

use crate::connect::{self, Connection, logins};
use crate::output::{Output, note};

/// Log in through your identity provider
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep login
  statekeep login --device

The login is for the server in STATEKEEP_URL. BROWSER names the program that opens the page.")]
pub struct Login {
    /// Which of the server's identity providers, if it has several
    #[arg(long, value_name = "NAME")]
    issuer: Option<String>,
    /// Show a code to enter on another device, for a machine with no browser
    #[arg(long)]
    device: bool,
    /// The loopback port to which the browser returns, if the provider needs a fixed one
    #[arg(long, default_value = "0", hide_default_value = true, conflicts_with = "device")]
    port: u16,
}

/// End your login, here and on the server
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep logout")]
pub struct Logout {}

fn choose(mut issuers: Vec<LoginIssuer>, name: Option<&str>) -> anyhow::Result<LoginIssuer> {
    let names = issuers.iter().map(|issuer| issuer.name.as_str()).collect::<Vec<_>>().join(", ");
    issuers.retain(|issuer| name.is_none_or(|name| name == issuer.name));
    match (issuers.pop(), issuers.is_empty()) {
        (Some(issuer), true) => Ok(issuer),
        _ if names.is_empty() => bail!(
            "this server has no identity provider for people; its `issuer` block needs a `client_id`. Until then, set STATEKEEP_TOKEN"
        ),
        _ => bail!("choose an identity provider with --issuer; this server has {names}"),
    }
}

/// A credential that the server refuses has ended already.
async fn end(client: &Client, login: &Credential) -> Result<(), ClientError> {
    match client.with_token(&login.token)?.post::<EndedCredential>("credentials/end", &()).await {
        Err(ClientError::Refused { status: 401, .. }) => Ok(()),
        other => other.map(drop),
    }
}

impl Login {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = Connection::anonymous()?.client;
        let earlier = logins::find(client.url())?;
        let LoginIssuers { issuers } = client.get("login", &()).await?;
        let provider = Provider::discover(choose(issuers, self.issuer.as_deref())?).await?;
        let id_token = match self.device {
            true => {
                let show =
                    |page: &str, code: &str| note(format!("Open {page} and enter the code {code}"));
                provider.sign_in_by_device(show).await?
            }
            false => browser::sign_in(&provider, self.port).await?,
        };
        let request = Exchange { purpose: Purpose::Login };
        let login: Credential = client.with_token(&id_token)?.post("credentials", &request).await?;
        let Credential { name, expires_at, .. } = login.clone();
        logins::save(client.url(), Some(login))?;
        if let Some(earlier) = earlier
            && let Err(error) = end(&client, &earlier).await
        {
            note(format!("warning: the earlier login could not be ended: {error}"));
        }
        if let Some((variable, _)) = connect::overriding_variable() {
            note(format!("warning: {variable} is set, and is used in place of this login"));
        }
        let facts =
            serde_json::json!({"name": name, "expires_at": expires_at, "url": client.url()});
        output.result(&facts, || {
            format!("Logged in to {} as {name}, until {expires_at}.", client.url())
        })
    }
}

impl Logout {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = Connection::anonymous()?.client;
        let login = logins::find(client.url())?;
        if let Some(login) = &login {
            let ended = end(&client, login).await;
            logins::save(client.url(), None)?;
            ended.with_context(|| {
                format!(
                    "the login is deleted here, but a copy would work until {}",
                    login.expires_at
                )
            })?;
        }
        let facts = serde_json::json!({"url": client.url(), "ended": login.is_some()});
        output.result(&facts, || match login {
            Some(_) => format!("Logged out of {}.", client.url()),
            None => format!("There is no login for {}.", client.url()),
        })
    }
}
