//! One or more commands, run under one credential and against one state at most.

mod environment;
pub(crate) mod guard;
mod invocation;
mod leftovers;
mod processes;
mod supervise;
mod terminal;
mod watch;

use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use statekeep_api::{Client, Status};
use statekeep_check::project::Target;

use self::environment::Environment;
pub use self::guard::BACKEND_BLOCK;
pub use self::invocation::{Invocation, Streams};
pub(crate) use self::leftovers::Leftovers;
use self::watch::Watch;
use crate::host::{Runner, StopRequests};

pub(crate) struct Session {
    pub runner: Runner,
    /// Without one, the commands get credentials and no address.
    target: Option<Target>,
    pub watch: Watch,
    /// As it was found, before any exchange.
    own_token: String,
    ca_pem: Option<String>,
    stops: StopRequests,
}

impl Session {
    pub async fn open(runner: &Runner, target: Option<&Target>) -> anyhow::Result<Self> {
        let connection = runner.host.connect().await?;
        let watch = Watch::new(runner, &connection, target.map(|target| target.path.clone()))?;
        Ok(Self {
            runner: runner.clone(),
            watch,
            own_token: connection.client.token().into(),
            ca_pem: connection.ca_pem,
            target: target.cloned(),
            stops: runner.stop_requests()?,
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
    pub async fn scoped<T>(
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

    /// Runs `work` with the state's status, then ends the session.
    pub async fn scoped_with_status<T>(
        self,
        work: impl AsyncFnOnce(&mut Self, Status) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        self.scoped(async |session, status| {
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
        let environment =
            Environment::new(&invocation.inherited, set, &self.own_token, child.token());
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
        self.stops.require_none()?;
        let environment = self.environment(invocation).await?;
        tokio::select! {
            code = supervise::run_to_end(&self.runner, invocation, &environment) => code,
            never = self.watch.follow() => match never {},
        }
    }

    /// Returns what a command that changes nothing prints.
    pub async fn capture(&mut self, invocation: &Invocation) -> anyhow::Result<Vec<u8>> {
        let mut command =
            self.environment(invocation).await?.command(invocation, &invocation.program);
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
