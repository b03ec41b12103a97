//! Taking a lock.

use statekeep_api::{Code, StatePath};
use statekeep_db::change;
use statekeep_error::{Kind, Result};
use statekeep_policy::intent::protected;
use statekeep_policy::{Actor, Intent, Operation, Pass, Scope, allows};

use super::end;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::locks::take::take;
use crate::locks::{Request, held, in_the_way, is_own};
use crate::plans::{Record, reads};
use crate::runs::lifecycle;
use crate::states::{State, holds};

pub async fn acquire(app: &App, actor: &Actor, path: &StatePath, request: Request) -> Result<()> {
    let intent = Intent::of(&request.operation);
    let operation =
        if intent == Intent::Read { Operation::LockForPlan } else { Operation::LockForChange };
    let scope = Scope::Lock(path, &request.id);
    let pass = match actor.run_scope {
        Some(_) => Pass::Approved,
        None if actor.has_broken_glass(scope) => Pass::BrokenGlass,
        None => Pass::None,
    };
    let locked = perform(app, actor, operation, scope, async {
        if let Some(run_scope) = &actor.run_scope {
            let plan = Record::load(&mut app.store.read().await?, &run_scope.plan_id).await?;
            reads::refresh(app, plan).await?;
        }
        change!(app.store, path, [app, actor, path, request], |tx| {
            let state = State::lock_or_create(&app, tx, &path).await?;
            let current = held(tx, &path).await?;
            if current.as_ref().is_some_and(|lock| is_own(lock, &actor, &request.id)) {
                return Ok(());
            }
            holds::check(&app, tx, &path, intent, pass).await?.map_err(
                |refusal| match refusal.code {
                    Code::Protected => protected(&path, &request.operation),
                    _ => refusal,
                },
            )?;
            if let Some(run_scope) = &actor.run_scope {
                lifecycle::require_startable(&app, tx, &actor, run_scope, &state, intent).await?;
            }
            if let Some(lock) = current
                && !end::expire_if_idle(&app, tx, &state, &lock).await?
            {
                return Err(in_the_way(lock));
            }
            take(tx, &actor, &path, &request).await?;
            if let Some(run_scope) = &actor.run_scope {
                lifecycle::start(&app, tx, &actor, &state, run_scope, &request.id).await?;
            }
            let event = NewEvent::new(&actor, operation).path(&path).with("lock_id", request.id);
            tx.record(event.with("operation", request.operation).with("who", request.who));
            Ok(())
        })
        .await
    });
    locked.await.map_err(|error| {
        // Clients print nothing of a 403, and more rights are not what such a caller needs.
        let is_protected = intent != Intent::Read && app.policy.get().protects(path);
        let works_there = allows(actor, Operation::Status, Scope::Path(path));
        if error.kind == Kind::Denied && is_protected && works_there {
            protected(path, &request.operation)
        } else {
            error
        }
    })
}
