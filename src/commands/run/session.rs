//! One or more commands, run against one state under one credential.

use anyhow::bail;
use statekeep_api::{Client, StatePath, Status};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::invocation::Invocation;
use super::watch::Watch;
use super::{environment, guard, supervise};
use crate::connect::Connection;

pub struct Session {
    pub path: StatePath,
    pub var_files: Vec<String>,
    pub watch: Watch,
    ca_pem: Option<String>,
    /// Once a command has been supervised, these signals no longer end this process by themselves.
    stops: [Signal; 2],
}

impl Session {
    pub fn new(
        connection: Connection,
        path: StatePath,
        var_files: Vec<String>,
    ) -> anyhow::Result<Self> {
        let stops = [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
        Ok(Self {
            watch: Watch::new(&connection, &path)?,
            ca_pem: connection.ca_pem,
            path,
            var_files,
            stops,
        })
    }

    pub fn client(&self) -> Client {
        self.watch.client.clone()
    }

    fn address(&self) -> String {
        format!("{}/state/{}", self.watch.client.url(), self.path)
    }

    pub fn require_our_backend(&self, invocation: &Invocation) -> anyhow::Result<()> {
        guard::require_our_backend(invocation, &self.address())
    }

    /// Runs `work` between the start and the end of the session, however `work` ends.
    pub async fn within<T>(
        mut self,
        work: impl AsyncFnOnce(&mut Self, Status) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let begun = tokio::select! {
            status = self.watch.begin() => status.map_err(Into::into),
            error = stop(&mut self.stops) => Err(error),
        };
        let outcome = match begun {
            Ok(status) => work(&mut self, status).await,
            Err(error) => Err(error),
        };
        self.watch.end().await;
        outcome
    }

    /// Waits for `work` with the credential kept alive, unless this process is or was told to stop.
    pub async fn wait_for<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            error = stop(&mut self.stops) => bail!(error),
            outcome = work => outcome,
            never = self.watch.follow() => match never {},
        }
    }

    /// Returns the command's exit code.
    pub async fn run(&mut self, invocation: &Invocation) -> anyhow::Result<u8> {
        self.wait_for(async { Ok(()) }).await?;
        let Self { watch, ca_pem, var_files, .. } = &*self;
        let credentials = environment::Credentials {
            token: watch.client.token(),
            session: &watch.session,
            ca_pem: ca_pem.as_deref(),
        };
        let variables =
            environment::variables(&credentials, &self.address(), invocation, var_files)?;
        tokio::select! {
            code = supervise::run_to_end(invocation, variables) => code,
            never = self.watch.follow() => match never {},
        }
    }
}

async fn stop([interrupt, terminate]: &mut [Signal; 2]) -> anyhow::Error {
    tokio::select! {
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    anyhow::anyhow!("interrupted")
}
