//! The hold that covers an eviction by `state rm`. Until the blocks are gone from every checkout,
//! an apply would create the resources again and overwrite the real secrets.

use statekeep_api::{Eviction, HoldKind, StatePath, Status};
use statekeep_db::change;
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope};

use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::locks;
use crate::operations::states::overview;
use crate::states::{State, holds};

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
            let state = State::lock_existing(tx, &path).await?;
            if hold {
                locks::require_none(tx, &state).await?;
                holds::place(tx, &actor, &state, HoldKind::Evicting, message(&path)).await?;
            } else {
                holds::lift(tx, &state, HoldKind::Evicting).await?;
            }
            tx.record(NewEvent::new(&actor, Operation::Evict).path(&path).with("hold", hold));
            overview::describe(&app, tx, &actor, &path).await
        })
        .await
    })
    .await
}
