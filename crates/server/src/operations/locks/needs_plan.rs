//! Lifting `needs-plan`. A client unlocks in the same way whether its plan has succeeded or failed,
//! so the server must be told: by a submitted plan, by the `run` that saw it, or by a person.

use statekeep_api::words::tidy;
use statekeep_api::{ConfirmPlan, ConfirmedPlan, HoldKind, Lock, ReportPlan, StatePath};
use statekeep_db::{Sql, Transaction, change, sql};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope, allows};

use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::locks::is_plan;
use crate::states::{LockedState, State, check_reason, holds};

/// Returns whether there was such a hold.
pub async fn lift(tx: &mut Transaction, state: &LockedState, event: NewEvent) -> Result<bool> {
    let lifted = holds::lift(tx, state, HoldKind::NeedsPlan).await?;
    if lifted {
        tx.record(event.path(&state.path).with("hold", HoldKind::NeedsPlan.to_string()));
    }
    Ok(lifted)
}

pub async fn confirm(app: &App, actor: &Actor, request: ConfirmPlan) -> Result<ConfirmedPlan> {
    let ConfirmPlan { path, reason } = request;
    perform(app, actor, Operation::ConfirmPlan, Scope::Path(&path), async {
        check_reason(&reason)?;
        change!(app.store, path, [actor, path], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            let event = NewEvent::new(&actor, Operation::ConfirmPlan).with("reason", reason);
            let lifted = lift(tx, &state, event).await?;
            Ok(ConfirmedPlan { lifted: Vec::from_iter(lifted.then_some(path)) })
        })
        .await
    })
    .await
}

/// The caller's locks that were taken under such a hold, and released.
fn since_hold(actor: &Actor) -> Sql {
    sql("SELECT locks.* FROM holds JOIN locks USING (path) WHERE kind = $1 AND acquired_at > placed_at
         AND principal = $2 AND ended_at IS NOT NULL AND broken_by IS NULL")
        .bind(HoldKind::NeedsPlan)
        .bind(&actor.principal)
}

/// Whether the caller has planned since the hold began. A saved plan does not say when it was made.
pub async fn has_planned(tx: &mut Transaction, actor: &Actor, path: &StatePath) -> Result<bool> {
    let locks = since_hold(actor).with("AND path = ?", Some(path)).all::<Lock>(tx).await?;
    Ok(locks.iter().any(is_plan))
}

/// The plans of this session have succeeded. That counts where it planned since the hold began.
pub async fn report(app: &App, actor: &Actor, request: ReportPlan) -> Result<ConfirmedPlan> {
    let in_session = || since_hold(actor).with("AND session = ?", Some(tidy(&request.session)));
    // Under break-glass a caller plans with no role, so each path is authorised below.
    perform(app, actor, Operation::FollowRun, Scope::Anywhere, async {
        let locks: Vec<Lock> = in_session().all(&mut app.store.read().await?).await?;
        let mut lifted = Vec::new();
        for Lock { path, .. } in locks.into_iter().filter(is_plan) {
            if !allows(actor, Operation::ReportPlan, Scope::Path(&path)) {
                continue;
            }
            let still = in_session().with("AND path = ?", Some(&path));
            let done = change!(app.store, path, [actor, path], |tx| {
                let state = State::lock_existing(tx, &path).await?;
                let event = NewEvent::new(&actor, Operation::ReportPlan);
                Ok(still.all::<Lock>(tx).await?.iter().any(is_plan)
                    && lift(tx, &state, event).await?)
            });
            lifted.extend(done.await?.then_some(path));
        }
        Ok(ConfirmedPlan { lifted })
    })
    .await
}
