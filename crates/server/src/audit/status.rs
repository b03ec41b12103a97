//! The server's own check of its chain. Only a checkpoint kept elsewhere can show a rollback.

use statekeep_api::chain::Report;
use statekeep_api::{Event, Time};
use statekeep_db::{Single, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use super::export::check_after;
use super::search;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;

const RECENT: i64 = 100;

pub struct ChainStatus {
    pub events: i64,
    pub signed_at: Option<Time>,
    /// Of the latest events.
    pub recent: Report,
    /// The event of the last [`check_whole`].
    pub whole: Option<Event>,
}

pub async fn status(app: &App, actor: &Actor) -> Result<ChainStatus> {
    perform(app, actor, Operation::CheckChain, Scope::Everywhere, async {
        let mut db = app.store.read().await?;
        let Single::<i64>(events) = sql("SELECT seq AS value FROM audit_head").one(&mut db).await?;
        let signed = sql("SELECT time AS value FROM audit_checkpoints ORDER BY seq DESC LIMIT 1");
        let signed_at = signed.optional(&mut db).await?.map(|Single(time)| time);
        let whole = search::latest(&mut db, Operation::CheckChain).await?;
        drop(db);
        Ok(ChainStatus {
            events,
            signed_at,
            recent: check_after(app, (events - RECENT).max(0)).await?,
            whole,
        })
    })
    .await
}

pub async fn check_whole(app: &App, actor: &Actor) -> Result<()> {
    perform(app, actor, Operation::CheckChain, Scope::Everywhere, async {
        let report = check_after(app, 0).await?;
        let event = NewEvent::new(actor, Operation::CheckChain).with("events", report.events);
        app.store
            .record(event.with("flaw", report.problems.first().map(|flaw| flaw.message.as_str())))
            .await
    })
    .await
}
