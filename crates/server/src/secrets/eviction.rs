//! The hold that covers an eviction by `state rm`. Until the blocks are gone from every checkout,
//! an apply would create the resources again and overwrite the real secrets.

use statekeep_api::{Eviction, StatePath, Status};

use crate::app::App;
use crate::audit::NewEvent;
use crate::error::Result;
use crate::identity::Actor;
use crate::locks;
use crate::policy::{Operation, Scope, perform};
use crate::states::{State, holds, overview};
use crate::store::change;

pub fn message(path: &StatePath) -> String {
    format!(
        "Secrets are being evicted from {path}, and an apply of the old code would overwrite them. \
         Once the edit is merged, run `statekeep secrets evict {path} --finish` in that checkout"
    )
}

pub async fn set_hold(
    app: &App,
    actor: &Actor,
    Eviction { path, hold }: Eviction,
) -> Result<Status> {
    let is_guarded = !hold && app.policy.get().protects(&path);
    let operation = if is_guarded { Operation::FinishEviction } else { Operation::Evict };
    perform(app, actor, operation, Scope::Path(&path), async {
        change!(app.store, path, [app, actor, path], |tx| {
            State::lock(tx, &path).await?.ok_or_else(|| State::absent(&path))?;
            if hold {
                locks::require_none(tx, &path).await?;
                holds::place(tx, &actor, &path, holds::EVICTING, message(&path)).await?;
            } else {
                holds::lift(tx, &path, holds::EVICTING).await?;
            }
            tx.record(NewEvent::new(&actor, Operation::Evict).path(&path).with("hold", hold));
            overview::describe(&app, tx, &actor, &path).await
        })
        .await
    })
    .await
}
