//! What `import` and `export` share.

pub mod export;
mod history;
pub mod import;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Args;
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;
use statekeep_api::{Client, StatePath};
use statekeep_backends::Settings;
use statekeep_backends::moving::{Found, Lock, Source};
use statekeep_check::backend;
use statekeep_seal::sha256_hex;
use tokio::signal::unix::{SignalKind, signal};

use crate::output::{columns, note, or_dash};

/// With one version of each in memory.
const STATES_AT_ONCE: usize = 4;

#[derive(Args)]
pub struct Options {
    /// Only say what would be moved
    #[arg(long)]
    dry_run: bool,
    /// Take no lock in the other backend, for credentials that cannot; stop its pipelines first
    #[arg(long)]
    no_lock: bool,
    /// Further settings of the other backend, as for `init`; repeat it for more
    #[arg(long, value_name = "FILE|KEY=VALUE")]
    backend_config: Vec<String>,
}

impl Options {
    /// With no statekeep token: that is for this server, even if the other backend is one too.
    fn settings(&self, url: &str) -> anyhow::Result<Settings> {
        let mut settings = Settings::from_url(url);
        for argument in &self.backend_config {
            let given = backend::overridden(Path::new("."), argument)
                .map_err(|cause| anyhow::anyhow!("{cause}"))?;
            settings.values.extend(
                given.settings.into_iter().filter_map(|(name, value)| Some((name, value?))),
            );
        }
        Ok(settings)
    }
}

/// How one state has fared.
#[derive(Serialize)]
struct Moved {
    /// In the other backend.
    name: String,
    path: Option<StatePath>,
    workspace: Option<String>,
    /// Added now, or in a dry run to be looked at.
    versions: usize,
    /// Its current version has arrived.
    usable: bool,
    /// Each means that something was left behind.
    problems: Vec<String>,
    warnings: Vec<String>,
    /// The other backend has an old version as its current one, so its lock must stay.
    #[serde(skip)]
    is_midway: bool,
}

impl Moved {
    fn new(state: &Found, path: Option<StatePath>) -> Self {
        let name = state.name.clone();
        let workspace = state.workspace.clone();
        Self {
            name,
            path,
            workspace,
            versions: 0,
            usable: false,
            problems: Vec::new(),
            warnings: Vec::new(),
            is_midway: false,
        }
    }

    fn fail(&mut self, cause: impl std::fmt::Display) {
        self.problems.push(format!("{}: {cause:#}", self.name));
    }

    fn warn(&mut self, cause: impl std::fmt::Display) {
        self.warnings.push(format!("{}: {cause}", self.name));
    }
}

/// What every state of one command is moved with.
struct Move {
    client: Client,
    options: Options,
    bar: ProgressBar,
    is_stopping: Arc<AtomicBool>,
}

impl Move {
    /// A first signal lets it release the locks that it holds.
    fn begin(client: Client, options: Options, versions: usize) -> anyhow::Result<Self> {
        let style = ProgressStyle::with_template("{wide_bar} {pos} of {len} versions")?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let is_stopping = Arc::new(AtomicBool::new(false));
        let flag = is_stopping.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! { _ = interrupt.recv() => {} _ = terminate.recv() => {} }
                if flag.swap(true, Ordering::SeqCst) {
                    std::process::exit(130);
                }
                note("Stopping once the locks are released…");
            }
        });
        Ok(Self {
            client,
            options,
            bar: ProgressBar::new(versions as u64).with_style(style),
            is_stopping,
        })
    }

    fn require_going(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            !self.is_stopping.load(Ordering::SeqCst),
            "it was interrupted; run the command again"
        );
        Ok(())
    }

    async fn each<T>(
        &self,
        items: impl IntoIterator<Item = T>,
        work: impl AsyncFn(T) -> Moved,
    ) -> Vec<Moved> {
        let work = &work;
        let numbered = stream::iter(items.into_iter().enumerate())
            .map(|(index, item)| async move { (index, work(item).await) });
        let mut all: Vec<_> = numbered.buffer_unordered(STATES_AT_ONCE).collect().await;
        self.bar.finish_and_clear();
        all.sort_by_key(|(index, _)| *index);
        all.into_iter().map(|(_, moved)| moved).collect()
    }

    /// The same each time, so that a run which was killed leaves nothing in the next one's way.
    fn lock_id(&self, moved: &Moved, purpose: &str) -> String {
        let hash = sha256_hex(
            format!("{} {}{purpose}", self.client.url(), or_dash(moved.path.as_ref())).as_bytes(),
        );
        [0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &hash[part]).join("-")
    }

    /// If so, and [`Self::locked`] then gets the lock, a run that was cut short has left it.
    async fn is_locked(
        &self,
        (backend, state): (&dyn Source, &Found),
        moved: &Moved,
    ) -> anyhow::Result<bool> {
        if self.options.no_lock {
            return Ok(false);
        }
        match backend.lock(state, &self.lock_id(moved, " probe")).await {
            Ok(lock) => Ok(backend.unlock(state, lock).await.map(|()| false)?),
            Err(fault) if fault.layer == statekeep_backends::Layer::Lock => Ok(true),
            Err(fault) => Err(fault.into()),
        }
    }

    /// Runs `work` under the other backend's lock.
    async fn locked(
        &self,
        (backend, state): (&dyn Source, &Found),
        moved: &mut Moved,
        work: impl AsyncFnOnce(&Lock, &mut Moved) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if self.options.no_lock {
            return work(&Lock::None, moved).await;
        }
        let id = self.lock_id(moved, "");
        let lock = backend.lock(state, &id).await?;
        if matches!(lock, Lock::None)
            && !state.revisions.last().is_some_and(|last| last.is_deletion)
        {
            moved.warn("no lock could be taken, since the backend has no `lock_address`");
        }
        let result = work(&lock, moved).await;
        if moved.is_midway {
            moved.fail("it has an old version, and so stays locked; run this again");
        } else if let Err(fault) = backend.unlock(state, lock).await {
            moved.fail(format!("its lock {id} is still held: {fault}"));
        }
        result
    }
}

/// Says each problem and warning on stderr, and returns whether all has moved.
fn tell(all: &[Moved]) -> bool {
    all.iter()
        .flat_map(|moved| &moved.warnings)
        .for_each(|warning| note(format!("warning: {}", crate::output::one_line(warning))));
    all.iter()
        .flat_map(|moved| &moved.problems)
        .for_each(|problem| note(format!("not moved: {}", crate::output::one_line(problem))));
    all.iter().all(|moved| moved.problems.is_empty())
}

fn table(all: &[Moved], other: &str, dry_run: bool) -> String {
    let row = |moved: &Moved| {
        let result = match (moved.problems.is_empty(), moved.usable, moved.versions) {
            (false, true, _) => "moved in part",
            (false, false, _) => "NOT MOVED",
            (true, false, 0) => "nothing to move",
            (true, _, 0) => "up to date",
            _ if dry_run => "would move",
            (true, false, _) => "moved, as deleted",
            (true, true, _) => "moved",
        };
        [
            or_dash(moved.path.as_ref()),
            moved.name.clone(),
            moved.versions.to_string(),
            result.into(),
        ]
    };
    columns(
        [["PATH", other, "VERSIONS", "RESULT"].map(String::from)]
            .into_iter()
            .chain(all.iter().map(row)),
    )
}
