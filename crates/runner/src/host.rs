//! What a runner needs from the program that it is part of.

use std::fs::File;
use std::io;
use std::sync::Arc;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, StreamExt};
use nix::sys::signal::Signal;
use statekeep_api::child::Variables;
use statekeep_api::{Client, Review};

pub type Signals = BoxStream<'static, Signal>;

pub struct Connection {
    pub client: Client,
    pub ca_pem: Option<String>,
    /// The token may end before a long command does, so a session exchanges it.
    pub is_exchangeable: bool,
}

pub trait Host: Send + Sync {
    /// Called for each root, since earlier roots may have outlasted a CI job's token.
    fn connect(&self) -> LocalBoxFuture<'_, anyhow::Result<Connection>>;

    /// Progress and warnings for the user.
    fn say(&self, text: &str);

    /// The review of a plan that a rollout has made on its way.
    fn show_review(&self, review: &Review);

    /// Each arrival of one of these signals, from now on.
    fn listen(&self, signals: &[Signal]) -> io::Result<Signals>;

    /// The controlling terminal, if a client may borrow it.
    fn terminal(&self) -> Option<File>;

    /// Whether orphans become this process's children, which a runner then reaps with its own.
    fn adopts_orphans(&self) -> bool;
}

#[derive(Clone)]
pub struct Runner {
    pub host: Arc<dyn Host>,
    /// The settings of the runner and its clients. Children get these, less our credentials.
    pub variables: Variables,
}

impl Runner {
    pub(crate) fn say(&self, text: impl AsRef<str>) {
        self.host.say(text.as_ref());
    }

    pub(crate) async fn client(&self) -> anyhow::Result<Client> {
        Ok(self.host.connect().await?.client)
    }

    pub fn stop_requests(&self) -> io::Result<StopRequests> {
        self.host.listen(&[Signal::SIGINT, Signal::SIGTERM]).map(StopRequests)
    }
}

pub struct StopRequests(Signals);

impl StopRequests {
    pub async fn next(&mut self) -> anyhow::Error {
        if self.0.next().await.is_none() {
            std::future::pending::<()>().await;
        }
        anyhow::anyhow!("interrupted")
    }

    pub fn require_none(&mut self) -> anyhow::Result<()> {
        self.next().now_or_never().map_or(Ok(()), Err)
    }
}
