//! Adding events to the chain.

use statekeep_api::{Time, chain};

use super::NewEvent;
use super::columns::Columns;
use crate::app::App;
use crate::error::Result;
use crate::store::{Connection, change, columns, from_row, insert_all, sql};

pub(super) struct ChainHead {
    pub seq: i64,
    pub hash: String,
}

from_row!(ChainHead { seq, hash });

/// Commits an event that comes with no other change.
pub async fn record(app: &App, event: NewEvent) -> Result<()> {
    change!(app.store, "", [], |tx| {
        tx.record(event);
        Ok(())
    })
    .await
}

/// The last step of a transaction. The head's row lock makes chain order the commit order.
pub async fn append(db: &mut Connection, events: Vec<NewEvent>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let mut head: ChainHead = sql("SELECT * FROM audit_head").for_update(db).one(db).await?;
    let (time, mut rows) = (Time::now(), Vec::new());
    for NewEvent(mut event, _) in events {
        (event.seq, event.time, event.prev) = (head.seq + 1, time, head.hash);
        let body = serde_json::to_string(&event)?;
        head = ChainHead { seq: event.seq, hash: chain::hash(&body) };
        let Columns {
            seq,
            time,
            action,
            outcome,
            actor,
            principal,
            session,
            path,
            version,
            digest,
        } = Columns::of(event);
        let row = columns! {
            seq: seq,
            time: time,
            action: action,
            outcome: outcome,
            actor: actor,
            principal: principal,
            session: &session,
            path: &path,
            version: version,
            digest: &digest,
            body: body,
            hash: &head.hash,
        };
        rows.push(row);
    }
    // A few sizes only, so that each statement is prepared once.
    while !rows.is_empty() {
        let count = 1 << rows.len().min(32).ilog2();
        insert_all("audit_events", rows.drain(..count).collect()).execute(db).await?;
    }
    sql("UPDATE audit_head SET seq = $1, hash = $2")
        .bind(head.seq)
        .bind(head.hash)
        .execute(db)
        .await?;
    Ok(())
}
