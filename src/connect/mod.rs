//! Finding the server and the caller's token.

mod ci;
pub mod logins;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use statekeep_api::{Client, TOKEN_PREFIX};
use statekeep_formats::text;
use statekeep_server::config::DEFAULT_LISTEN;
use statekeep_server::{ADMIN_TOKEN_FILE, LOCAL_TOKEN_FILE};

use crate::output::note;

const LOGIN: &str = "`statekeep login`";
const LOCAL: &str = "the local server's admin.token";
const TIMEOUT: Duration = Duration::from_secs(300);
/// How long to wait for a local server that may be starting.
const LOCAL_START: Duration = Duration::from_secs(3);

pub struct Connection {
    pub client: Client,
    pub ca_pem: Option<String>,
    /// Where the token was found.
    pub origin: &'static str,
}

/// An empty variable counts as unset, which is how CI systems pass a missing one.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn default_url() -> String {
    format!("http://{DEFAULT_LISTEN}")
}

/// statekeep's folder under an XDG variable, or under its default in the home folder.
fn own_folder(name: &str, default: &str) -> Option<PathBuf> {
    let shared = variable(name).map(PathBuf::from);
    Some(shared.or_else(|| Some(std::env::home_dir()?.join(default)))?.join("statekeep"))
}

pub fn default_data_folder() -> Option<PathBuf> {
    own_folder("XDG_DATA_HOME", ".local/share")
}

pub fn config_folder() -> Option<PathBuf> {
    own_folder("XDG_CONFIG_HOME", ".config")
}

pub fn read_text(file: &Path) -> anyhow::Result<String> {
    let read = || -> anyhow::Result<String> { Ok(text::decode(&std::fs::read(file)?)?.into()) };
    read().with_context(|| format!("cannot read {}", file.display()))
}

impl Connection {
    pub async fn from_environment() -> anyhow::Result<Self> {
        Self::with_timeout(TIMEOUT).await
    }

    /// Whether this token may end before a long command does, so that it must be exchanged.
    pub fn is_exchangeable(&self) -> bool {
        [LOGIN, LOCAL].contains(&self.origin) || !self.client.token().starts_with(TOKEN_PREFIX)
    }

    pub fn anonymous() -> anyhow::Result<Self> {
        Self::to_server(TIMEOUT)
    }

    fn to_server(timeout: Duration) -> anyhow::Result<Self> {
        let url = variable("STATEKEEP_URL").unwrap_or_else(default_url);
        let ca_pem =
            variable("STATEKEEP_CA_FILE").map(|file| read_text(file.as_ref())).transpose()?;
        let client = Client::new(&url, ca_pem.as_deref(), timeout)
            .context("cannot use STATEKEEP_URL and STATEKEEP_CA_FILE as they are set")?;
        if client.is_exposed() {
            note(
                "warning: STATEKEEP_URL is plain http beyond loopback, so the token and states travel in clear",
            );
        }
        Ok(Self { client, ca_pem, origin: "nowhere" })
    }

    async fn with_timeout(timeout: Duration) -> anyhow::Result<Self> {
        let Self { client, ca_pem, .. } = Self::to_server(timeout)?;
        let (token, origin) = find_token(client.url()).await?;
        anyhow::ensure!(
            !token.trim().is_empty(),
            "the token from {origin} is empty; check what writes it"
        );
        let client = client.with_token(token.trim());
        let client = client.with_context(|| format!("cannot use the token from {origin}"))?;
        Ok(Self { client, ca_pem, origin })
    }
}

/// The variable that takes precedence over a login, if one is set.
pub fn overriding_variable() -> Option<(&'static str, String)> {
    let names = ["STATEKEEP_TOKEN", "STATEKEEP_ID_TOKEN", "STATEKEEP_TOKEN_FILE"];
    names.into_iter().find_map(|name| Some((name, variable(name)?)))
}

async fn find_token(url: &str) -> anyhow::Result<(String, &'static str)> {
    match overriding_variable() {
        Some((name @ "STATEKEEP_TOKEN_FILE", file)) => {
            return Ok((read_text(file.as_ref())?, name));
        }
        Some((name, token)) => return Ok((token, name)),
        None => {}
    }
    if let Some(login) = logins::find(url)? {
        return Ok((login.token, LOGIN));
    }
    let is_local = url == default_url();
    if let Some(data) =
        default_data_folder().filter(|data| is_local && data.join(ADMIN_TOKEN_FILE).exists())
    {
        return Ok((local_token(&data, url).await?, LOCAL));
    }
    match ci::token().await? {
        Some(found) => Ok(found),
        None if is_local => bail!(
            "there is no token. Set STATEKEEP_URL and run `statekeep login` or set STATEKEEP_TOKEN, or start a local server with `statekeep serve`"
        ),
        None => bail!(
            "STATEKEEP_URL is set but STATEKEEP_TOKEN is not; run `statekeep login`, or have an admin make a token with `statekeep token create`"
        ),
    }
}

/// Anyone may listen at `url`, so it gets the running server's stand-in and never `admin.token`.
async fn local_token(data: &Path, url: &str) -> anyhow::Result<String> {
    let started = std::time::Instant::now();
    loop {
        let published = std::fs::read_to_string(data.join(LOCAL_TOKEN_FILE)).unwrap_or_default();
        match published.split_once(' ') {
            Some((address, token)) if address == url => return Ok(token.into()),
            Some((address, _)) => bail!(
                "the local server is at {address}, not {url}; set STATEKEEP_URL and STATEKEEP_TOKEN as it said at its start"
            ),
            None if started.elapsed() > LOCAL_START => bail!(
                "the local server is not running. Start it with `statekeep serve`, or set STATEKEEP_URL and STATEKEEP_TOKEN for another"
            ),
            None => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
}

pub async fn client() -> anyhow::Result<Client> {
    Ok(Connection::from_environment().await?.client)
}

/// For requests that go through a state's whole history before they answer.
pub async fn long_timeout_client() -> anyhow::Result<Client> {
    Ok(Connection::with_timeout(Duration::from_secs(6 * 3600)).await?.client)
}
