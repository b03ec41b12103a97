//! What Azure's SDK asks its caller for: a federated token, and a way to run the Azure CLI.

use std::ffi::OsStr;
use std::io;
use std::process::Output;
use std::time::Duration;

use azure_core::Error;
use azure_core::error::ErrorKind;
use azure_core::http::ClientMethodOptions;
use azure_identity::{ClientAssertion, Executor};
use reqwest::{Client, Url};
use statekeep_api::child;

const CLI_TIMEOUT: Duration = Duration::from_secs(30);

/// The CI job's or the pod's own token. It is fetched anew each time, since it lasts minutes.
pub enum Federated {
    Token(String),
    File(String),
    GitHub { client: Client, url: Url, bearer: String },
}

impl std::fmt::Debug for Federated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a federated token")
    }
}

#[async_trait::async_trait]
impl ClientAssertion for Federated {
    async fn secret(&self, _: Option<ClientMethodOptions<'_>>) -> azure_core::Result<String> {
        let missing = |cause: String| Error::with_message(ErrorKind::Credential, cause);
        match self {
            Self::Token(token) => Ok(token.clone()),
            Self::File(file) => match std::fs::read_to_string(file) {
                Ok(token) => Ok(token.trim().into()),
                Err(cause) => {
                    Err(missing(format!("the token file {file} cannot be read: {cause}")))
                }
            },
            Self::GitHub { client, url, bearer } => {
                let request =
                    client.get(url.clone()).query(&[("audience", "api://AzureADTokenExchange")]);
                let reply = request
                    .bearer_auth(bearer)
                    .send()
                    .await
                    .map_err(|it| Error::new(ErrorKind::Io, it))?;
                let reply: serde_json::Value = reply.json().await.unwrap_or_default();
                let token = reply["value"].as_str().map(String::from);
                token.ok_or_else(|| {
                    missing("GitHub gives this job no token; give it `id-token: write`".into())
                })
            }
        }
    }
}

/// Runs `az` with no credential of ours in its environment.
#[derive(Debug)]
pub struct Child;

#[async_trait::async_trait]
impl Executor for Child {
    async fn run(&self, program: &OsStr, arguments: &[&OsStr]) -> io::Result<Output> {
        let mut command = tokio::process::Command::from(child::command(program));
        tokio::time::timeout(CLI_TIMEOUT, command.args(arguments).kill_on_drop(true).output())
            .await?
    }
}
