//! Adding events to the chain.

use serde_json::Value;
use statekeep_api::{Event, Time, chain};
use statekeep_error::Result;

use crate::sql::{Connection, insert_all, sql};
use crate::{columns, from_row};

pub struct ChainHead {
    pub seq: i64,
    pub hash: String,
}

from_row!(ChainHead { seq, hash });

/// The last step of a transaction. The head's row lock makes chain order the commit order.
pub async fn append(db: &mut Connection, events: Vec<Event>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let mut head: ChainHead = sql("SELECT * FROM audit_head").for_update(db).one(db).await?;
    let time = Time::now();
    let mut rows = Vec::new();
    for mut event in events {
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

#[derive(PartialEq)]
pub struct Columns {
    pub seq: i64,
    pub time: Time,
    pub action: String,
    pub outcome: String,
    pub actor: String,
    pub principal: String,
    pub session: Option<String>,
    pub path: Option<String>,
    pub version: Option<i64>,
    pub digest: Option<String>,
}

from_row!(Columns { seq, time, action, outcome, actor, principal, session, path, version, digest });

impl Columns {
    pub fn of(event: Event) -> Self {
        let Event { seq, time, action, outcome, actor, principal, path, version, details, .. } =
            event;
        let detail = |key: &str| details.get(key).and_then(Value::as_str).map(String::from);
        let path = path.map(|path| path.to_string());
        let session = detail("session");
        let digest = detail("digest");
        Self { seq, time, action, outcome, actor, principal, session, path, version, digest }
    }
}
