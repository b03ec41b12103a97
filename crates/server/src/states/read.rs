//! The only ways in which content leaves the server. Each commits its event before it returns.

use bytes::Bytes;
use statekeep_api::StatePath;

use super::holds::{self, Intent};
use super::{State, quarantine, versions};
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::Result;
use crate::identity::Actor;
use crate::policy::{Operation, Scope, perform};

/// `None` means that there is no state, on which a client plans to create everything.
pub async fn current(app: &App, actor: &Actor, path: &StatePath) -> Result<Option<Bytes>> {
    perform(app, actor, Operation::ReadCurrent, Scope::Path(path), async {
        let mut db = app.store.read().await?;
        let state = State::find(&mut db, path).await?;
        holds::check(app, &mut db, path, Intent::Read).await??;
        drop(db);
        let number = state.as_ref().and_then(State::current);
        let open = async {
            match state.zip(number) {
                Some((state, number)) => versions::open(app, &state, number).await.map(Some),
                None => Ok(None),
            }
        };
        // The commit waits for the disk while the content opens. Should that fail, a second event says so.
        let event = NewEvent::new(actor, Operation::ReadCurrent).path(path).version(number);
        let (recorded, content) = tokio::join!(audit::record(app, event), open);
        recorded.and(content)
    })
    .await
}

pub async fn version(app: &App, actor: &Actor, path: &StatePath, number: i64) -> Result<Bytes> {
    perform(app, actor, Operation::ReadVersion, Scope::Path(path), async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        let content = versions::open(app, &state, number).await?;
        let event = NewEvent::new(actor, Operation::ReadVersion).path(path).version(Some(number));
        audit::record(app, event.with("current", state.current() == Some(number))).await?;
        Ok(content)
    })
    .await
}

pub async fn quarantined(app: &App, actor: &Actor, path: &StatePath, id: i64) -> Result<Bytes> {
    perform(app, actor, Operation::ReadQuarantined, Scope::Path(path), async {
        let state = State::require(&mut app.store.read().await?, path).await?;
        let content = quarantine::open(app, &state, id).await?;
        let event = NewEvent::new(actor, Operation::ReadQuarantined).path(path);
        audit::record(app, event.with("quarantine_id", id)).await?;
        Ok(content)
    })
    .await
}
