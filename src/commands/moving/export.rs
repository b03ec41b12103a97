use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use bytes::Bytes;
use clap::Args;
use statekeep_api::{
    ContentQuery, Glob, PathQuery, StateFilter, StatePage, StatePath, StateSummary, Status,
    Version, VersionPage,
};
use statekeep_backends::moving::{self, Found, Lock, Target};
use statekeep_formats::state::{Header, NotAState};

use super::{Move, Moved, Options, table, tell};
use crate::output::{Output, count};
use crate::{FINDINGS, connect};

/// Copy states to a folder or a bucket, where the stock backend can use them at once
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep export prod/app s3://acme-state/app.tfstate
  statekeep export prod/ s3://acme-state/prod/ --history
  statekeep export '**' states

It overwrites no other lineage and no later serial. It exits 2 if something was left behind.")]
pub struct Export {
    /// A state; or a prefix such as prod/, or a glob, for many
    path: String,
    /// A file or folder, s3://BUCKET/KEY, azurerm://ACCOUNT/CONTAINER/KEY or gs://BUCKET/PREFIX
    target: String,
    /// Every version, oldest first, and not only the current one
    #[arg(long)]
    history: bool,
    #[command(flatten)]
    options: Options,
}

impl Export {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let client = connect::client().await?;
        let glob: Glob = match self.path.contains('*') {
            true => self.path.parse()?,
            false => {
                format!("{}/**", self.path.trim_end_matches('/').parse::<StatePath>()?).parse()?
            }
        };
        let filter = StateFilter { path: Some(glob.clone()), deleted: false };
        let mut states = client.list::<StatePage>("states", &filter, None).await?;
        let is_one = states.iter().any(|state| state.path.as_str() == self.path);
        if is_one && states.len() > 1 {
            crate::output::note(format!(
                "Leaving out {} below it; {}/ names them all.",
                count(states.len() - 1, "state"),
                self.path
            ));
            states.retain(|state| state.path.as_str() == self.path);
        }
        ensure!(!states.is_empty(), "no state matches {}; see `statekeep state list`", self.path);

        let target = moving::target(&self.target, self.options.settings(&self.target)?).await?;
        let place = |path: &StatePath| {
            let below = path.as_str()[glob.prefix().len()..].trim_start_matches('/');
            target.place((!is_one && !below.is_empty()).then_some(below))
        };
        let total =
            states.iter().map(|state| if self.history { state.version as usize } else { 1 }).sum();
        let run = Move::begin(client, self.options, total)?;
        let one = async |state: &StateSummary| {
            let place = place(&state.path);
            let mut moved = Moved::new(&place, Some(state.path.clone()));
            let copy = Copy { run: &run, target: &*target, place: &place, path: &state.path };
            if let Err(error) = copy.export(self.history, &mut moved).await {
                moved.fail(error);
            }
            moved
        };
        let all = run.each(&states, one).await;
        let is_whole = tell(&all);
        let dry_run = run.options.dry_run;
        let example = all.iter().filter(|moved| moved.usable).find_map(|moved| moved.path.as_ref());
        let block = example.map(|path| target.backend_block(&place(path)));
        output.result(&serde_json::json!({ "ok": is_whole, "dry_run": dry_run, "states": all, "backend": block }), || {
            let versions = count(all.iter().map(|moved| moved.versions).sum::<usize>(), "version");
            let summary = match example.zip(block.as_ref()) {
                _ if dry_run => format!("Nothing was changed. An export would write up to {versions}."),
                Some((path, block)) => format!(
                    "Exported {versions}, in clear and with their secrets.\n\nFor {path}, use this block and run `terraform init -reconfigure`:\n\n{block}\n\n\
                     Once it has switched, `statekeep state delete {path}` stops a forgotten pipeline from using the copy here."
                ),
                None => "No state was exported.".into(),
            };
            format!("{}\n\n{summary}", table(&all, "TARGET", dry_run))
        })?;
        Ok(ExitCode::from(if is_whole {
            0
        } else if example.is_some() {
            FINDINGS
        } else {
            1
        }))
    }
}

struct Copy<'a> {
    run: &'a Move,
    target: &'a dyn Target,
    place: &'a Found,
    path: &'a StatePath,
}

impl Copy<'_> {
    async fn export(&self, history: bool, moved: &mut Moved) -> anyhow::Result<()> {
        self.run.require_going()?;
        let client = &self.run.client;
        let query = PathQuery { path: self.path.clone() };
        let status: Status = client.get("states/status", &query).await?;
        if let Some(lock) = status.lock {
            bail!(
                "{} is locked by {}, so its state may be about to change; run this again when that has ended",
                self.path,
                lock.holder
            );
        }
        let head = status.head.context("it has no current version any more")?;
        // By this route a path that is on hold refuses, where a version by number would not.
        let content = self.download(None).await?;
        ensure!(
            Header::read(&content)?.serial == head.serial,
            "{} has just been written; run this again",
            self.path
        );
        let mut earlier = match history {
            true => client.list::<VersionPage>("states/versions", &query, None).await?,
            false => Vec::new(),
        };
        earlier.retain(|version| version.version < head.version);
        earlier.reverse();
        if self.run.options.dry_run {
            let missing = self.missing(earlier, (&head, &content), false, moved).await?;
            (moved.versions, moved.usable) = (missing.map_or(0, |earlier| earlier.len() + 1), true);
            return Ok(());
        }
        self.target.prepare(self.place).await?;
        let is_resumed = history && self.run.is_locked((self.target, self.place), moved).await?;
        let write = async |lock: &Lock, moved: &mut Moved| match self
            .missing(earlier, (&head, &content), is_resumed, moved)
            .await?
        {
            Some(earlier) => self.write(lock, earlier, (head, content), moved).await,
            None => Ok(()),
        };
        self.run.locked((self.target, self.place), moved, write).await
    }

    async fn download(&self, version: Option<i64>) -> anyhow::Result<Bytes> {
        let query = ContentQuery { path: self.path.clone(), version };
        Ok(self.run.client.download("states/content", &query).await?.whole().await?)
    }

    /// What a client would get there now, and how many versions are kept.
    async fn present(&self) -> anyhow::Result<(Bytes, usize)> {
        let revisions = self.target.revisions(self.place).await?;
        let content = match revisions.last().filter(|last| !last.is_deletion) {
            Some(last) => self.target.read(self.place, last, None).await?,
            None => None,
        };
        Ok((content.unwrap_or_default(), revisions.len()))
    }

    /// The version at which an export that was cut short has left the target.
    async fn stopped_at(
        &self,
        earlier: &[Version],
        present: &Bytes,
    ) -> anyhow::Result<Option<i64>> {
        for version in earlier.iter().filter(|it| it.size == present.len() as i64) {
            if self.download(Some(version.version)).await? == present {
                return Ok(Some(version.version));
            }
        }
        Ok(None)
    }

    /// The earlier versions that are to go before the current one; `None` if that is there already.
    async fn missing(
        &self,
        mut earlier: Vec<Version>,
        (head, content): (&Version, &Bytes),
        is_resumed: bool,
        moved: &mut Moved,
    ) -> anyhow::Result<Option<Vec<Version>>> {
        let (present, kept) = self.present().await?;
        (moved.usable, moved.is_midway) = (present == content, is_resumed && present != content);
        if moved.is_midway
            && let Some(last) = self.stopped_at(&earlier, &present).await?
        {
            earlier.retain(|version| version.version > last);
            return Ok(Some(earlier));
        }
        moved.is_midway = false;
        match Header::read(&present) {
            _ if moved.usable && kept <= earlier.len() => bail!(
                "it has the current version, but not all the history; export that to a new place"
            ),
            _ if moved.usable => return Ok(None),
            Err(NotAState::Empty) => {}
            Ok(there) if moving::is_closed(&there) => {}
            Err(cause) => {
                bail!("something that is not a state is there ({cause}); choose another target")
            }
            Ok(there) if there.lineage != head.lineage => bail!(
                "a state of another lineage is there, {}; choose another target",
                there.lineage
            ),
            Ok(there) if there.serial >= head.serial => {
                bail!(
                    "it has serial {} with other content, and {} has {}; nothing was overwritten",
                    there.serial,
                    self.path,
                    head.serial
                )
            }
            Ok(there) => earlier.retain(|version| {
                version.lineage == there.lineage && version.serial > there.serial
            }),
        }
        Ok(Some(earlier))
    }

    async fn write(
        &self,
        lock: &Lock,
        earlier: Vec<Version>,
        (head, content): (Version, Bytes),
        moved: &mut Moved,
    ) -> anyhow::Result<()> {
        moved.is_midway |= !earlier.is_empty();
        let history = async {
            for version in &earlier {
                self.run.require_going()?;
                let content = self.download(Some(version.version)).await?;
                self.target
                    .write(self.place, lock, content, Some(version.version), version.authored_at)
                    .await?;
                self.run.bar.inc(1);
                moved.versions += 1;
            }
            anyhow::Ok(())
        };
        // The current version is written whatever became of those, or an old one would pass for it.
        if let Err(error) = history.await {
            moved.fail(format!("its history stops short: {error}"));
        }
        self.target.write(self.place, lock, content.clone(), None, head.authored_at).await?;
        moved.is_midway = false;
        self.run.bar.inc(1);
        moved.versions += 1;
        let (present, kept) = self.present().await?;
        ensure!(present == content, "it does not read back as it was written");
        moved.usable = true;
        ensure!(
            kept >= moved.versions,
            "the bucket has kept only {} of {}; turn versioning on for history",
            kept,
            count(moved.versions, "version")
        );
        Ok(())
    }
}
