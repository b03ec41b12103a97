//! Finding the server and the caller's token.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail};
use statekeep_api::Client;
use statekeep_formats::text;
use statekeep_server::ADMIN_TOKEN_FILE;
use statekeep_server::config::DEFAULT_LISTEN;

use crate::output::note;

pub struct Connection {
    pub client: Client,
    pub token: String,
    pub ca_pem: Option<String>,
}

/// An empty variable counts as unset, which is how CI systems pass a missing one.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn default_url() -> String {
    format!("http://{DEFAULT_LISTEN}")
}

pub fn default_data_folder() -> Option<PathBuf> {
    let shared = variable("XDG_DATA_HOME").map(PathBuf::from);
    Some(shared.or_else(|| Some(std::env::home_dir()?.join(".local/share")))?.join("statekeep"))
}

pub fn read_text(file: &Path) -> anyhow::Result<String> {
    let read = || -> anyhow::Result<String> { Ok(text::decode(&std::fs::read(file)?)?.into()) };
    read().with_context(|| format!("cannot read {}", file.display()))
}

impl Connection {
    pub fn from_environment() -> anyhow::Result<Self> {
        Self::with_patience(Duration::from_secs(300))
    }

    fn with_patience(patience: Duration) -> anyhow::Result<Self> {
        let url = variable("STATEKEEP_URL").unwrap_or_else(default_url);
        let token = match variable("STATEKEEP_TOKEN") {
            Some(token) => token,
            // The local admin token goes to the local server and to no other.
            None if url.trim_end_matches('/') == default_url() => local_admin_token()?,
            None => bail!(
                "STATEKEEP_URL is set but STATEKEEP_TOKEN is not; an admin makes one with `statekeep token create`"
            ),
        };
        let ca_pem =
            variable("STATEKEEP_CA_FILE").map(|file| read_text(file.as_ref())).transpose()?;
        let client = Client::new(&url, &token, ca_pem.as_deref(), patience).context(
            "cannot use STATEKEEP_URL, STATEKEEP_TOKEN and STATEKEEP_CA_FILE as they are set",
        )?;
        if client.is_exposed() {
            note(
                "warning: STATEKEEP_URL is plain http beyond loopback, so the token and states travel in clear",
            );
        }
        Ok(Self { client, token, ca_pem })
    }
}

fn local_admin_token() -> anyhow::Result<String> {
    let file = default_data_folder()
        .map(|folder| folder.join(ADMIN_TOKEN_FILE))
        .filter(|file| file.exists());
    let file = file.context("there is no token. Set STATEKEEP_URL and STATEKEEP_TOKEN, or start a local server with `statekeep serve`")?;
    Ok(read_text(&file)?.trim().into())
}

pub fn client() -> anyhow::Result<Client> {
    Ok(Connection::from_environment()?.client)
}

/// For requests that go through a state's whole history before they answer.
pub fn patient_client() -> anyhow::Result<Client> {
    Ok(Connection::with_patience(Duration::from_secs(6 * 3600))?.client)
}
