//! One state's way in: its earlier versions, and then, under its lock, the current one.

use anyhow::{bail, ensure};
use bytes::Bytes;
use statekeep_api::{
    ClientError, ImportQuery, ImportStatus, Imported, PathQuery, SourceVersion, StatePath,
};
use statekeep_backends::moving::{Found, Revision, Source, is_closed};
use statekeep_backends::{Fault, Layer};
use statekeep_formats::state::{Header, NotAState};
use statekeep_formats::text;
use statekeep_seal::sha256_hex;

use super::{Move, Moved};

pub struct History<'a> {
    pub run: &'a Move,
    pub source: &'a dyn Source,
    pub state: &'a Found,
    pub path: &'a StatePath,
    pub reason: Option<&'a str>,
}

/// What has been seen of a history so far.
#[derive(Default)]
struct Seen {
    lineage: Option<String>,
    has_content: bool,
    left_out: u32,
}

impl Seen {
    fn leave_out(&mut self, moved: &mut Moved, revision: &Revision, cause: String) {
        self.left_out += 1;
        moved.problems.push(format!("{}: {cause}", revision.name));
    }
}

/// Where the versions begin that the server does not have yet.
fn first_new(revisions: &[Revision], status: &ImportStatus) -> usize {
    let marked = revisions
        .iter()
        .rposition(|revision| revision.mark.is_some() && revision.mark == status.mark);
    // The source may have expired or renamed that version since.
    let by_time = || {
        revisions
            .iter()
            .take_while(|revision| {
                revision.time.zip(status.authored_at).is_some_and(|(time, last)| time <= last)
            })
            .count()
    };
    marked.map_or_else(by_time, |index| index + 1)
}

fn last_with_content(revisions: &[Revision]) -> Option<usize> {
    revisions.iter().rposition(|revision| !revision.is_deletion)
}

impl History<'_> {
    pub async fn import(&self, moved: &mut Moved) -> anyhow::Result<()> {
        self.run.require_going()?;
        let path = self.path;
        let revisions = &self.state.revisions;
        let status: ImportStatus =
            self.run.client.get("imports", &PathQuery { path: path.clone() }).await?;
        let is_resumed = status.source.as_ref() == Some(&self.state.name);
        if !is_resumed && status.has_own_versions {
            bail!("{path} has a state already; choose another path");
        }
        let Some(last) = last_with_content(revisions) else {
            moved.warn("it has no version");
            return Ok(());
        };
        let first = if is_resumed { first_new(revisions, &status) } else { 0 };
        let is_deleted = last + 1 < revisions.len();
        self.run.bar.inc(first as u64);
        // By its mark, never by its time alone, is the current version known to be there.
        let is_there =
            is_resumed && revisions[last].mark.is_some() && revisions[last].mark == status.mark;
        let left_out = if is_resumed { status.left_out } else { 0 };
        if left_out > 0 {
            moved.fail(format!("an earlier import had to leave out {}. To try again, run `statekeep state delete {path} --reuse` first", crate::output::count(left_out, "version")));
        }
        if is_there && !status.unfinished && !status.deleted && !is_deleted {
            moved.usable = true;
            return Ok(());
        }
        if self.run.options.dry_run {
            moved.versions = revisions[first.min(last)..]
                .iter()
                .filter(|revision| !revision.is_deletion)
                .count();
            moved.usable = !is_deleted;
            if is_deleted {
                moved.warn("it is deleted there, and would be here");
            }
            return Ok(());
        }

        let mut seen = Seen { lineage: None, has_content: first > 0, left_out };
        let was_finished = is_resumed && !status.unfinished && !status.deleted;
        if was_finished && !is_deleted && self.is_empty(&revisions[last]).await? {
            return self.after_emptying(&revisions[first.min(last)..last], &mut seen, moved).await;
        }
        self.earlier(&revisions[first.min(last)..last], &mut seen, moved).await?;
        let take_head = async |_: &_, moved: &mut Moved| {
            // Whatever was written meanwhile is history now too.
            let now = self.source.revisions(self.state).await?;
            let Some(head) = last_with_content(&now) else {
                bail!("it has gone since it was listed")
            };
            let known = &revisions[last].mark;
            let from =
                now[..head].iter().rposition(|revision| revision.mark == *known).unwrap_or(head);
            self.earlier(&now[from..head], &mut seen, moved).await?;
            self.head(&now[head], now.get(head + 1), &mut seen, moved).await
        };
        let Err(error) = self.run.locked((self.source, self.state), moved, take_head).await else {
            return Ok(());
        };
        let is_locked =
            error.downcast_ref().is_some_and(|fault: &Fault| fault.layer == Layer::Lock);
        if !seen.has_content && !is_locked {
            return Err(error);
        }
        // Or clients would get an old version, or be told that there is no state.
        let query = PathQuery { path: path.clone() };
        match self.run.client.post::<ImportStatus>("imports/hold", &query).await {
            Ok(status) if status.unfinished && !is_locked => bail!(
                "{error:#}. {path} stays on hold until that is mended, or `statekeep state restore {path} --version N --reason …` picks a version"
            ),
            Ok(_) => {}
            Err(error) => moved.fail(format!("{path} could not be put on hold: {error}")),
        }
        Err(error)
    }

    async fn is_empty(&self, revision: &Revision) -> anyhow::Result<bool> {
        Ok(self.source.read(self.state, revision, None).await?.is_some_and(|it| it.is_empty()))
    }

    /// `init` empties a local state that it has copied, and keeps the last version as its backup.
    async fn after_emptying(
        &self,
        new: &[Revision],
        seen: &mut Seen,
        moved: &mut Moved,
    ) -> anyhow::Result<()> {
        moved.warn("it was emptied after an earlier import, so its last state stands");
        let Some(head) = last_with_content(new) else {
            moved.usable = true;
            return Ok(());
        };
        let take = async |_: &_, moved: &mut Moved| {
            self.earlier(&new[..head], seen, moved).await?;
            self.head(&new[head], None, seen, moved).await
        };
        self.run.locked((self.source, self.state), moved, take).await
    }

    async fn earlier(
        &self,
        revisions: &[Revision],
        seen: &mut Seen,
        moved: &mut Moved,
    ) -> anyhow::Result<()> {
        for revision in revisions {
            self.run.require_going()?;
            self.run.bar.inc(1);
            if revision.is_deletion {
                moved.warnings.push(format!(
                    "{}: a delete marker; the state was written again after it",
                    revision.name
                ));
                continue;
            }
            // A fault in reading stops the state: a later run could not put this version back in its place.
            let content = match self.source.read(self.state, revision, None).await {
                Ok(None) => continue,
                Ok(Some(content)) => content,
                Err(fault) if !matches!(fault.layer, Layer::Permission | Layer::Config) => {
                    bail!("{} cannot be read: {fault}", revision.name)
                }
                Err(fault) => {
                    seen.leave_out(moved, revision, format!("it cannot be read: {fault}"));
                    continue;
                }
            };
            match readable(content) {
                // Some backends make an empty object to lock a new state.
                Err(NotAState::Empty) if !seen.has_content => moved
                    .warnings
                    .push(format!("{}: it is empty, from before the first write", revision.name)),
                Err(cause) => {
                    seen.leave_out(moved, revision, format!("it is not a state: {cause}"))
                }
                Ok(version) => {
                    match self
                        .upload(revision, version, SourceVersion::Historical, seen, moved)
                        .await
                    {
                        Err(error)
                            if error.downcast_ref().and_then(ClientError::code)
                                == Some(statekeep_api::Code::TooLarge) =>
                        {
                            seen.leave_out(moved, revision, error.to_string());
                        }
                        other => other?,
                    }
                }
            }
        }
        Ok(())
    }

    async fn head(
        &self,
        revision: &Revision,
        deletion: Option<&Revision>,
        seen: &mut Seen,
        moved: &mut Moved,
    ) -> anyhow::Result<()> {
        let content = self.source.read(self.state, revision, None).await?.unwrap_or_default();
        self.run.bar.inc(1);
        let version = match readable(content) {
            Ok((_, header)) if is_closed(&header) && moved.versions == 0 => {
                moved.warn("it was closed after an earlier import");
                return Ok(());
            }
            Ok((_, header)) if is_closed(&header) => {
                bail!("it was closed before its last version was imported")
            }
            Ok(version) => version,
            Err(cause) if seen.has_content => bail!("its current version is not a state: {cause}"),
            Err(cause) => bail!("it is not a state: {cause}"),
        };
        let standing =
            if deletion.is_some() { SourceVersion::Deleted } else { SourceVersion::Current };
        self.upload(revision, version, standing, seen, moved).await?;
        moved.usable = deletion.is_none();
        if let Some(marker) = deletion {
            let path = self.path;
            moved.warnings.push(format!("{}: a delete marker is its latest version, so {path} is deleted too; `statekeep state undelete {path}` brings it back", marker.name));
        }
        Ok(())
    }

    async fn upload(
        &self,
        revision: &Revision,
        (content, header): (Bytes, Header),
        standing: SourceVersion,
        seen: &mut Seen,
        moved: &mut Moved,
    ) -> anyhow::Result<()> {
        if let Some(before) =
            seen.lineage.replace(header.lineage.clone()).filter(|before| *before != header.lineage)
        {
            moved.warnings.push(format!(
                "{}: the lineage changes here, from {before} to {}",
                revision.name, header.lineage
            ));
        }
        seen.has_content = true;
        let query = ImportQuery {
            path: self.path.clone(),
            source: self.state.name.clone(),
            mark: revision.mark.clone(),
            authored_at: revision.time,
            standing,
            left_out: Some(seen.left_out),
            reason: self.reason.map(String::from),
            tags: Some(self.state.tags.join(",")).filter(|tags| !tags.is_empty()),
        };
        let sha256 = sha256_hex(&content);
        let imported: Imported = self.run.client.upload("imports", &query, content).await?;
        ensure!(
            imported.sha256 == sha256,
            "version {} of {} does not read back as it was sent",
            imported.version,
            self.path
        );
        moved.versions += usize::from(imported.added);
        Ok(())
    }
}

/// Its own bytes, unless an editor or a shell has saved it in a form that no client reads.
fn readable(content: Bytes) -> Result<(Bytes, Header), NotAState> {
    let cause = match Header::read(&content) {
        Ok(header) => return Ok((content, header)),
        Err(cause) => cause,
    };
    let decoded = Bytes::from(text::decode(&content).map_err(|_| cause)?.into_owned());
    Header::read(&decoded).map(|header| (decoded, header))
}
