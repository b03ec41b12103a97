//! The columns beside each event, by which searches and reports find it. No signature covers
//! them, so they are compared with the event itself.

use std::time::{Duration, Instant};

use statekeep_api::{Code, ColumnCheck, ColumnPage, Paging};
use statekeep_db::{Columns, Single, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};

use crate::app::App;
use crate::authorize::perform;

const EVENTS_PER_QUERY: i64 = 1000;
const PAGE_TIME: Duration = Duration::from_secs(5);
const MOST_ON_A_PAGE: usize = 100;

/// The events after `after` whose columns are not their own, and where to go on if it stopped early.
pub(super) async fn differing(app: &App, mut after: i64) -> Result<ColumnPage> {
    let started = Instant::now();
    let mut events = Vec::new();
    while started.elapsed() < PAGE_TIME && events.len() < MOST_ON_A_PAGE {
        let query =
            sql("SELECT *, body AS value FROM audit_events WHERE seq > $1 ORDER BY seq LIMIT $2");
        let rows: Vec<(Columns, Single<String>)> =
            query.bind(after).bind(EVENTS_PER_QUERY).all(&mut app.store.read().await?).await?;
        if rows.is_empty() {
            return Ok(ColumnPage { events, next: None });
        }
        for (stored, body) in rows {
            after = stored.seq;
            // A body that is no event breaks the chain, whose check names it.
            if serde_json::from_str(&body.0).is_ok_and(|event| Columns::of(event) != stored) {
                let message = format!(
                    "event {after} is filed under other values than it has, so searches and reports can miss it"
                );
                events.push(ColumnCheck { seq: after, message });
            }
        }
    }
    Ok(ColumnPage { events, next: Some(after.to_string()) })
}

pub async fn check_columns(app: &App, actor: &Actor, paging: Paging) -> Result<ColumnPage> {
    perform(app, actor, Operation::CheckColumns, Scope::Everywhere, async {
        let bad_cursor =
            |_| Error::invalid(Code::BadCursor, "pass `after` as a page's `next` gave it");
        let after = paging.after.map_or(Ok(i64::MIN), |after| after.parse()).map_err(bad_cursor)?;
        differing(app, after).await
    })
    .await
}
