//! Sending the log off the machine, in batches that each end with a signed checkpoint.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use statekeep_api::chain::{self, Checkpoint};
use statekeep_formats::hcl::{self, Attribute, Block};

use super::export::events_between;
use crate::app::App;
use crate::cursor::Cursor;
use crate::error::{Error, Result};
use crate::policy::{duration, name};
use crate::storage::Folder;
use crate::store::{Single, Transaction, sql};
use crate::webhook::Webhook;

const EVENTS_PER_BATCH: i64 = 1000;

#[derive(Clone)]
pub struct Sink {
    name: String,
    target: Target,
    every: Duration,
}

#[derive(Clone)]
enum Target {
    File(PathBuf),
    Objects(Folder),
    Webhook(Webhook),
}

impl Sink {
    pub fn read(mut block: Block, folder: &Path) -> Result<Self, hcl::Error> {
        let name = name(&mut block)?;
        let objects = |to: &Attribute| match Folder::parse(&to.text()?, folder) {
            Ok(Folder::Local(_)) => {
                Err(to.error("write s3://, gs:// or az:// and a bucket; `file` takes a path"))
            }
            other => other.map(Target::Objects).map_err(|cause| to.error(cause.to_string())),
        };
        let targets = [
            block.take_with("file", |file| Ok(Target::File(folder.join(file.text()?))))?,
            block.take_with("to", objects)?,
            Webhook::read(&mut block, folder)?.map(Target::Webhook),
        ];
        let Ok([target]) = <[_; 1]>::try_from(Vec::from_iter(targets.into_iter().flatten())) else {
            return Err(block.error("give one of `file`, `to` and `url`"));
        };
        let every = block.take_with("every", duration)?.unwrap_or(Duration::from_secs(10));
        block.finish().map(|()| Self { name, target, every })
    }

    fn cursor(&self) -> String {
        format!("sink:{}", self.name)
    }
}

/// A new sink gets the log from its first event.
pub async fn prepare(tx: &mut Transaction, sinks: &[Sink]) -> Result<()> {
    for sink in sinks {
        if let Target::File(file) = &sink.target
            && let Some(folder) = file.parent().filter(|it| *it != Path::new("") && !it.is_dir())
        {
            return Err(Error::fault(format!(
                "the audit sink {} has no folder {}; make it, or correct `file`",
                sink.name,
                folder.display()
            )));
        }
        Cursor::create(tx, &sink.cursor(), 0).await?;
    }
    Ok(())
}

/// After a restore each sink has a new place, which needs the whole log.
pub async fn rewind(tx: &mut Transaction) -> Result<()> {
    sql("DELETE FROM cursors WHERE name LIKE 'sink:%'").execute(tx).await.map(drop)
}

async fn last_event(app: &App) -> Result<i64> {
    sql("SELECT seq AS value FROM audit_head")
        .one(&mut app.store.read().await?)
        .await
        .map(|Single(seq)| seq)
}

/// How many events each sink has yet to get.
pub async fn backlog(app: &App) -> Result<Vec<(&str, i64)>> {
    let mut backlog = Vec::new();
    for sink in &app.duties.sinks {
        let position = Cursor::load(&mut app.store.read().await?, &sink.cursor()).await?.position;
        backlog.push((sink.name.as_str(), last_event(app).await? - position));
    }
    Ok(backlog)
}

pub async fn ship(app: &App, name: &str) -> Result<Option<Duration>> {
    let Some(sink) = app.duties.sinks.iter().find(|sink| sink.name == name) else {
        return Ok(None);
    };
    let last = last_event(app).await?;
    let Some(batch) = Cursor::next(&app.store, sink.cursor(), last, EVENTS_PER_BATCH).await? else {
        return Ok(None);
    };
    let events = events_between(&mut app.store.read().await?, batch.after, batch.end).await?;
    let hash = events.last().filter(|event| event.seq == batch.end).map(|event| event.hash.clone());
    let hash = hash.ok_or_else(|| {
        Error::unsound(format!("event {} is missing; run `statekeep audit verify`", batch.end))
    })?;
    // With the hash in it, what follows a rollback never replaces what came before.
    let object = format!("{:012}-{:012}-{hash:.12}.jsonl", batch.after + 1, batch.end);
    let mut lines: String =
        events.iter().map(|event| chain::event_line(&event.body, &event.hash)).collect();
    lines += &Checkpoint::sign_at(&app.keys.signing, batch.end, hash, true, batch.time).line()?;
    match &sink.target {
        Target::File(file) => {
            let (file, name) = (file.clone(), file.display());
            let appended =
                tokio::task::spawn_blocking(move || append_once(&file, lines.as_bytes())).await?;
            appended.map_err(|cause| Error::fault(format!("cannot write {name}: {cause}")))?;
        }
        Target::Objects(folder) => {
            let content = futures_util::stream::iter([Ok::<_, io::Error>(lines.into())]);
            folder.item(&object).put(content).await.map_err(Error::fault)?;
        }
        Target::Webhook(hook) => {
            hook.post(&app.keys.signing, &batch.id("audit"), "application/jsonl", lines).await?
        }
    }
    let wait = if batch.end < last { Duration::ZERO } else { sink.every };
    batch.done(&app.store).await.map(|()| Some(wait))
}

/// Adds only what an interrupted attempt at the same batch has not written.
fn append_once(file: &Path, batch: &[u8]) -> io::Result<()> {
    let mut file = File::options().create(true).read(true).append(true).mode(0o600).open(file)?;
    let start = file.metadata()?.len().saturating_sub(batch.len() as u64);
    let mut tail = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    (&file).take(batch.len() as u64).read_to_end(&mut tail)?;
    let mut line_starts = (0..=tail.len()).filter(|at| *at == 0 || tail[at - 1] == b'\n');
    match line_starts.find(|at| batch.starts_with(&tail[*at..])) {
        Some(at) => file.write_all(&batch[tail.len() - at..])?,
        None => file.write_all(&[b"\n", batch].concat())?,
    }
    file.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_is_in_the_file_once_wherever_an_attempt_stopped() {
        let folder = tempfile::tempdir().unwrap();
        let (file, batch) = (folder.path().join("audit.jsonl"), "{3}\n{4}\n{end 4}\n");
        for earlier in ["", "{1}\n{2}\n{end 2}\n"] {
            for written in 0..=batch.len() {
                std::fs::write(&file, [earlier, &batch[..written]].concat()).unwrap();
                append_once(&file, batch.as_bytes()).unwrap();
                assert_eq!(std::fs::read_to_string(&file).unwrap(), [earlier, batch].concat());
            }
        }
    }
}
