//! Following the audit log and the clock.

use statekeep_api::Event;
use statekeep_db::cursor::Cursor;
use statekeep_db::{Single, change, sql};
use statekeep_error::Result;

use super::readers::Readers;
use super::{WATCHED, events, overdue};
use crate::app::App;
use crate::audit;

/// Few enough that writes which share the commit barely wait.
const EVENTS_PER_COMMIT: i64 = 100;

/// Raises everything that is due by now. Any number of replicas may call it at once.
pub async fn watch(app: &App) -> Result<()> {
    let mut db = app.store.read().await?;
    let Single::<i64>(last) = sql("SELECT seq AS value FROM audit_head").one(&mut db).await?;
    let mut position = Cursor::load(&mut db, WATCHED).await?.position;
    drop(db);
    while position < last {
        let end = last.min(position + EVENTS_PER_COMMIT);
        let stored = audit::events_between(&mut app.store.read().await?, position, end).await?;
        position = change!(app.store, WATCHED, [app], |tx| {
            let done = Cursor::lock(tx, WATCHED).await?.position;
            let mut readers = Readers::default();
            for stored in stored.iter().filter(|event| event.seq > done) {
                // One that was altered is for `audit verify` to name, and must not stop the rest.
                let Ok(event) = serde_json::from_str::<Event>(&stored.body) else { continue };
                for alert in
                    [readers.judge(tx, &event).await?, events::judge(&app, tx, &event).await?]
                        .into_iter()
                        .flatten()
                {
                    alert.raise(tx).await?;
                }
            }
            Cursor::advance(tx, WATCHED, end).await.map(|()| end.max(done))
        })
        .await?;
    }
    for alert in overdue::find(app).await? {
        if !alert.is_repeat(&mut app.store.read().await?).await? {
            change!(app.store, WATCHED, [], |tx| {
                Cursor::lock(tx, WATCHED).await?;
                alert.raise(tx).await
            })
            .await?;
        }
    }
    Ok(())
}
