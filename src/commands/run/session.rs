//! One or more commands, run under one credential and against one state at most.

use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use statekeep_api::child;
use statekeep_api::{Client, Status};
use statekeep_check::project::Target;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::environment::Environment;
use super::invocation::Invocation;
use super::watch::Watch;
use super::{environment, guard, supervise};
use crate::connect::Connection;

pub struct Session {
    /// Without one, the commands get credentials and no address.
    target: Option<Target>,
    pub watch: Watch,
    /// As it was found, before any exchange.
    own_token: String,
    ca_pem: Option<String>,
    stops: Stops,
}

/// Once a command has been supervised, these signals no longer end this process by themselves.
pub struct Stops([Signal; 2]);

impl Stops {
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    async fn next(&mut self) -> anyhow::Error {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        anyhow::anyhow!("interrupted")
    }

    pub async fn require_none(&mut self) -> anyhow::Result<()> {
        tokio::select! {
            biased;
            error = self.next() => Err(error),
            () = async {} => Ok(()),
        }
    }
}

impl Session {
    pub fn new(connection: Connection, target: Option<&Target>) -> anyhow::Result<Self> {
        let watch = Watch::new(&connection, target.map(|target| target.path.clone()))?;
        Ok(Self {
            watch,
            own_token: connection.client.token().into(),
            ca_pem: connection.ca_pem,
            target: target.cloned(),
            stops: Stops::listen()?,
        })
    }

    pub fn client(&self) -> Client {
        self.watch.client.clone()
    }

    /// One address for all of Terragrunt's units would have each destroy the others' resources.
    fn address(&self, invocation: &Invocation) -> Option<String> {
        let target = self.target.as_ref().filter(|_| !invocation.is_terragrunt())?;
        Some(format!("{}/state/{}", self.watch.client.url(), target.path))
    }

    pub fn require_our_backend(&self, invocation: &Invocation) -> anyhow::Result<()> {
        self.address(invocation)
            .map_or(Ok(()), |address| guard::require_our_backend(invocation, &address))
    }

    /// Runs `work` between the start and the end of the session, however `work` ends.
    pub async fn around<T>(
        mut self,
        work: impl AsyncFnOnce(&mut Self, Option<Status>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let begun = tokio::select! {
            status = self.watch.begin() => status.map_err(Into::into),
            error = self.stops.next() => Err(error),
        };
        let outcome = match begun {
            Ok(status) => work(&mut self, status).await,
            Err(error) => Err(error),
        };
        self.watch.end().await;
        outcome
    }

    /// The same, for a session that has a state.
    pub async fn within<T>(
        self,
        work: impl AsyncFnOnce(&mut Self, Status) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.around(async |session, status| {
            work(session, status.context("no state is named")?).await
        })
        .await
    }

    /// Waits for `work` with the credential kept alive, unless this process is or was told to stop.
    pub async fn wait_for<T>(
        &mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        tokio::select! {
            biased;
            error = self.stops.next() => bail!(error),
            outcome = work => outcome,
            never = self.watch.follow() => match never {},
        }
    }

    async fn environment(&mut self, invocation: &Invocation) -> anyhow::Result<Environment> {
        let child = tokio::select! {
            child = self.watch.child() => child?,
            error = self.stops.next() => bail!(error),
        };
        let credentials = environment::Credentials {
            url: child.url(),
            token: child.token(),
            session: &self.watch.session,
            ca_pem: self.ca_pem.as_deref(),
        };
        let var_files = self.target.as_ref().map_or(&[][..], |target| &target.var_files);
        let address = self.address(invocation).unwrap_or_default();
        let set = environment::variables(&credentials, &address, invocation, var_files)?;
        let environment = Environment::new(set, &self.own_token, child.token());
        for name in &environment.withheld {
            self.watch.say_once(format!(
                "{} holds a statekeep credential, so the command does not get it.",
                name.display()
            ));
        }
        Ok(environment)
    }

    /// Returns the command's exit code.
    pub async fn run(&mut self, invocation: &Invocation) -> anyhow::Result<u8> {
        self.stops.require_none().await?;
        let environment = self.environment(invocation).await?;
        tokio::select! {
            code = supervise::run_to_end(invocation, &environment) => code,
            never = self.watch.follow() => match never {},
        }
    }

    /// Returns what a command that changes nothing prints.
    pub async fn capture(&mut self, invocation: &Invocation) -> anyhow::Result<Vec<u8>> {
        let mut command = child::command(&invocation.program);
        self.environment(invocation).await?.apply_to(&mut command);
        command.args(&invocation.arguments).stdin(Stdio::null()).stderr(Stdio::inherit());
        let output = self
            .wait_for(async { Ok(tokio::task::spawn_blocking(move || command.output()).await??) })
            .await?;
        ensure!(
            output.status.success(),
            "{} failed; its error is above",
            invocation.program.display()
        );
        Ok(output.stdout)
    }
}
