//! Signed checkpoints, and the export that carries them.

use std::time::Duration;

use futures_util::{Stream, TryStreamExt};
use statekeep_api::chain::Checkpoint;
use statekeep_api::{AuditKey, chain};
use statekeep_db::audit::ChainHead;
use statekeep_db::{Connection, Single, change, columns, from_row, insert, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use super::columns;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;

pub const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(60);
const EVENTS_PER_PIECE: i64 = 1000;

pub struct StoredEvent {
    pub seq: i64,
    pub body: String,
    pub hash: String,
}

from_row!(StoredEvent { seq, body, hash });

/// The head, and the latest stored checkpoint, from one snapshot.
async fn chain_ends(app: &App) -> Result<(ChainHead, i64)> {
    let query =
        sql("SELECT seq, hash, (SELECT coalesce(max(seq), 0) FROM audit_checkpoints) AS value
                     FROM audit_head");
    let (head, Single(signed)) = query.one(&mut app.store.read().await?).await?;
    Ok((head, signed))
}

/// Signs the chain's head, if it has moved.
pub async fn checkpoint(app: &App) -> Result<()> {
    let (head, signed) = chain_ends(app).await?;
    if head.seq <= signed {
        return Ok(());
    }
    let made = Checkpoint::sign(&app.keys.signing, head.seq, head.hash, false);
    let row =
        columns! { seq: made.seq, hash: made.hash, time: made.time, signature: made.signature };
    change!(app.store, "audit:checkpoint", [], |tx| {
        insert("audit_checkpoints", row).push("ON CONFLICT DO NOTHING").execute(tx).await.map(drop)
    })
    .await
}

pub async fn public_key(app: &App, actor: &Actor) -> Result<AuditKey> {
    let key = AuditKey { public_key: app.keys.signing.public_key().to_string() };
    perform(app, actor, Operation::ReadPublicKey, Scope::Anywhere, async { Ok(key) }).await
}

/// JSON Lines, in pieces: the whole log up to this export's own event, then a closing checkpoint.
pub async fn export(
    app: &App,
    actor: &Actor,
) -> Result<impl Stream<Item = Result<String>> + use<>> {
    perform(app, actor, Operation::ExportEvents, Scope::Everywhere, async {
        app.store.record(NewEvent::new(actor, Operation::ExportEvents)).await?;
        log_after(app, 0).await
    })
    .await
}

/// Verifies the log as an auditor would an export of it.
pub async fn check_chain(app: &App) -> Result<chain::Report> {
    check_after(app, 0).await
}

pub(super) async fn check_after(app: &App, seq: i64) -> Result<chain::Report> {
    let mut verifier = chain::Verifier::new(app.keys.signing.public_key());
    if let Some(last) = events_between(&mut app.store.read().await?, seq - 1, seq).await?.pop() {
        verifier = verifier.after(seq, last.hash);
    }
    let mut pieces = std::pin::pin!(log_after(app, seq).await?);
    while let Some(piece) = pieces.try_next().await? {
        piece.lines().for_each(|line| verifier.line(line));
    }
    let mut after = Some(if seq == 0 { i64::MIN } else { seq });
    while let Some(seq) = after {
        let page = columns::differing(app, seq).await?;
        page.events.into_iter().for_each(|found| verifier.misfiled(found));
        after = page.next.and_then(|next| next.parse().ok());
    }
    Ok(verifier.finish())
}

async fn log_after(app: &App, seq: i64) -> Result<impl Stream<Item = Result<String>> + use<>> {
    let (head, signed) = chain_ends(app).await?;
    // A stored checkpoint beyond the head means that events were removed; the export shows it.
    let end = head.seq.max(signed);
    let closing = Checkpoint::sign(&app.keys.signing, head.seq, head.hash, true).line()?;
    let start = (app.clone(), seq, Some(closing));
    Ok(futures_util::stream::try_unfold(start, move |(app, done, mut closing)| async move {
        if done >= end {
            return Ok(closing.take().map(|line| (line, (app, done, None))));
        }
        let last = end.min(done + EVENTS_PER_PIECE);
        Ok(Some((lines(&app, done, last).await?, (app, last, closing))))
    }))
}

pub async fn events_between(
    db: &mut Connection,
    after: i64,
    last: i64,
) -> Result<Vec<StoredEvent>> {
    let query =
        sql("SELECT seq, body, hash FROM audit_events WHERE seq > $1 AND seq <= $2 ORDER BY seq");
    query.bind(after).bind(last).all(db).await
}

async fn lines(app: &App, after: i64, last: i64) -> Result<String> {
    let mut db = app.store.read().await?;

    let events = events_between(&mut db, after, last).await?;
    let checkpoints: Vec<Checkpoint> =
        sql("SELECT *, FALSE AS closing FROM audit_checkpoints WHERE seq > $1 AND seq <= $2")
            .bind(after)
            .bind(last)
            .all(&mut db)
            .await?;
    let mut lines: Vec<(i64, String)> = events
        .iter()
        .map(|event| (event.seq, chain::event_line(&event.body, &event.hash)))
        .collect();
    for checkpoint in checkpoints {
        lines.push((checkpoint.seq, checkpoint.line()?));
    }
    // Stable, so a checkpoint follows its event.
    lines.sort_by_key(|(seq, _)| *seq);
    Ok(lines.into_iter().map(|(_, line)| line).collect())
}
