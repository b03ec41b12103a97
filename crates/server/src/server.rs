//! A running server: its listener, its background work and its orderly end.

use statekeep_error::Result;

use crate::app::App;
use crate::config::Config;
use crate::http::Listener;
use crate::identity::local;
use crate::key_dir::KeyDir;
use crate::replicas::Replica;
use crate::startup::Started;
use crate::{alerts, audit, startup, worker};

pub struct Server {
    listener: Listener,
    started: Started,
    replica: Replica,
    key_dir: KeyDir,
}

impl Server {
    pub async fn start(config: &Config) -> anyhow::Result<Self> {
        // First, so that a bad address or certificate leaves no files behind.
        let listener = Listener::bind(config).await?;
        for warning in config.warnings() {
            tracing::warn!("{warning}");
        }
        let key_dir = KeyDir::check(config, listener.is_loopback())?;
        let started = startup::start(config, &key_dir).await?;
        key_dir.remove_originals()?;
        if key_dir.is_trial {
            local::publish(&started.app, listener.url())?;
        }
        let replica = Replica::new(listener.url())?;
        replica.beat(&started.app).await?;
        Ok(Self { listener, started, replica, key_dir })
    }

    pub fn url(&self) -> &str {
        self.listener.url()
    }

    /// Where the admin token is, if this server has one.
    pub fn admin_token_file(&self) -> Option<std::path::PathBuf> {
        Some(self.started.admin_token_file.clone()).filter(|file| file.exists())
    }

    /// Whether this start took the root key out of the data folder.
    pub fn has_moved_key(&self) -> bool {
        self.key_dir.has_moved_key()
    }

    pub fn is_first_start(&self) -> bool {
        self.started.first_start
    }

    /// Serves until `stop` completes, then finishes the requests under way.
    pub async fn run(self, stop: impl Future<Output = ()>) {
        let app = &self.started.app;
        let replica = &self.replica;
        tracing::info!(url = self.url(), root_key = app.keys.store.roots.place(), "listening");
        let renew_keys = async || {
            app.keys.store.renew().await;
            Ok(())
        };
        let mut worker = worker::Worker::default();
        // Apart, so that neither a silent key service nor a silent database holds up the rest.
        tokio::select! {
            () = self.listener.serve(app, stop) => {}
            () = each_tick(app, "following the policy", || app.policy.refresh(&app.store)) => {}
            () = each_tick(app, "following the keys", || follow_keys(app, replica)) => {}
            () = each_tick(app, "renewing the keys", renew_keys) => {}
            () = each_tick(app, "raising alerts", || alerts::watch(app)) => {}
            () = each_tick(app, "scheduling jobs", || worker::schedule(app)) => {}
            () = each_tick(app, "watching the clock", || app.clock.tick(&app.store)) => {}
            () = worker.work(app) => {}
        }
        local::withdraw(app);
        if let Err(error) = worker.stop(app).await.and(app.clock.read(&app.store).await) {
            tracing::error!(%error, "the stop could not be recorded");
        }
        if let Err(error) = audit::checkpoint(app).await.and(replica.leave(app).await) {
            tracing::error!(%error, "the closing audit checkpoint could not be stored");
        }
        app.store.close().await;
        tracing::info!("stopped");
    }
}

async fn follow_keys(app: &App, replica: &Replica) -> Result<()> {
    app.keys.store.follow(&mut app.store.read().await?).await?;
    replica.beat(app).await
}

/// An outage is logged when it begins, not every second.
async fn each_tick(app: &App, task: &str, step: impl AsyncFn() -> Result<()>) {
    let mut was_failing = false;
    loop {
        tokio::time::sleep(app.timings.tick).await;
        let result = step().await;
        if let Some(error) = result.as_ref().err().filter(|_| !was_failing) {
            tracing::error!(task, %error, "background work is failing");
        }
        was_failing = result.is_err();
    }
}
