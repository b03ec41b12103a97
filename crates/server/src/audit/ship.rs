//! Sending the log off the machine, in batches that each end with a signed checkpoint.

use std::fs::File;
use std::io;
use std::io::{Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use statekeep_api::chain;
use statekeep_api::chain::Checkpoint;
use statekeep_db::cursor::Cursor;
use statekeep_db::{Single, Transaction, sql};
use statekeep_error::{Error, Result};

use super::events_between;
use crate::app::App;
use crate::config::sink::{Sink, Target};

const EVENTS_PER_BATCH: i64 = 1000;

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
    Cursor::remove_all(tx, "sink").await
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
    for sink in &app.background.sinks {
        let position = Cursor::load(&mut app.store.read().await?, &sink.cursor()).await?.position;
        backlog.push((sink.name.as_str(), last_event(app).await? - position));
    }
    Ok(backlog)
}

pub async fn ship(app: &App, name: &str) -> Result<Option<Duration>> {
    let Some(sink) = app.background.sinks.iter().find(|sink| sink.name == name) else {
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
        let file = folder.path().join("audit.jsonl");
        let batch = "{3}\n{4}\n{end 4}\n";
        for earlier in ["", "{1}\n{2}\n{end 2}\n"] {
            for written in 0..=batch.len() {
                std::fs::write(&file, [earlier, &batch[..written]].concat()).unwrap();
                append_once(&file, batch.as_bytes()).unwrap();
                assert_eq!(std::fs::read_to_string(&file).unwrap(), [earlier, batch].concat());
            }
        }
    }
}
