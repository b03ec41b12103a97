//! A running server: its listener, its background work and its orderly end.

use std::path::Path;
use std::time::Duration;

use crate::app::App;
use crate::config::Config;
use crate::http::Listener;
use crate::startup::{self, Started};
use crate::{audit, jobs};

/// How soon a replica sees a new policy, and a due job starts.
const TICK: Duration = Duration::from_secs(1);

pub struct Server {
    listener: Listener,
    started: Started,
}

impl Server {
    pub async fn start(config: &Config) -> anyhow::Result<Self> {
        // First, so that a bad address or certificate leaves no files behind.
        let listener = Listener::bind(config).await?;
        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
        Ok(Self { listener, started: startup::start(config).await? })
    }

    pub fn url(&self) -> &str {
        self.listener.url()
    }

    pub fn key_file(&self) -> &Path {
        &self.started.key_file
    }

    pub fn is_first_start(&self) -> bool {
        self.started.first_start
    }

    /// Serves until `stop` completes, then finishes the requests under way.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let app = &self.started.app;
        tracing::info!(url = self.url(), root_key = app.keys.root.id(), "listening");
        tokio::select! {
            () = self.listener.serve(app, stop) => {}
            () = follow_policy(app) => {}
            () = work(app) => {}
        }
        if let Err(error) = audit::checkpoint(app).await {
            tracing::error!(%error, "the closing audit checkpoint could not be stored");
        }
        app.store.close().await;
        tracing::info!("stopped");
    }
}

async fn follow_policy(app: &App) {
    loop {
        tokio::time::sleep(TICK).await;
        if let Err(error) = app.policy.refresh(&app.store).await {
            tracing::error!(%error, "the policy could not be refreshed");
        }
    }
}

/// A job that is dropped at shutdown runs again when its lease ends.
async fn work(app: &App) {
    loop {
        let ran = jobs::run_next(app).await;
        if !ran
            .inspect_err(|error| tracing::error!(%error, "jobs could not be run"))
            .unwrap_or(false)
        {
            tokio::time::sleep(TICK).await;
        }
    }
}
