//! A run's heartbeat.

use statekeep_api::{Heartbeat, HeartbeatReply};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use crate::app::App;
use crate::authorize::perform;
use crate::identity::credentials;
use crate::locks::heartbeat::note_heartbeat;

/// Keeps the caller's locks and its credential alive.
pub async fn heartbeat(app: &App, actor: &Actor, beat: Heartbeat) -> Result<HeartbeatReply> {
    perform(app, actor, Operation::FollowRun, Scope::Anywhere, async {
        let locks = note_heartbeat(app, actor, beat).await?;
        credentials::renew(app, actor).await?;
        Ok(HeartbeatReply { locks })
    })
    .await
}
