//! Taking a lock.

use statekeep_api::{StatePath, Time};

use super::{end, held, in_the_way, is_own};
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::plans::{Record, reads};
use crate::policy::{Operation, Scope, allows, perform};
use crate::runs;
use crate::states::State;
use crate::states::holds::{self, Intent, Pass};
use crate::store::{Transaction, change, columns, insert};

/// What the client says of itself. None of it is verified.
#[derive(Clone)]
pub struct Request {
    pub id: String,
    pub operation: String,
    pub who: String,
    pub client_version: String,
}

pub async fn acquire(app: &App, actor: &Actor, path: &StatePath, request: Request) -> Result<()> {
    let intent = Intent::of(&request.operation);
    let operation =
        if intent == Intent::Read { Operation::LockForPlan } else { Operation::LockForChange };
    let scope = Scope::Lock(path, &request.id);
    let pass = match actor.mandate {
        Some(_) => Pass::Approved,
        None if actor.has_broken_glass(scope) => Pass::BrokenGlass,
        None => Pass::None,
    };
    let locked = perform(app, actor, operation, scope, async {
        if let Some(mandate) = &actor.mandate {
            let plan = Record::load(&mut app.store.read().await?, &mandate.plan_id).await?;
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
                    "protected" => holds::protected(&path, &request.operation),
                    _ => refusal,
                },
            )?;
            if let Some(mandate) = &actor.mandate {
                runs::life::require_startable(&app, tx, &actor, mandate, &state, intent).await?;
            }
            if let Some(lock) = current
                && !end::expire_if_idle(&app, tx, &lock).await?
            {
                return Err(in_the_way(lock));
            }
            take(tx, &actor, &path, &request).await?;
            if let Some(mandate) = &actor.mandate {
                runs::life::start(&app, tx, &actor, mandate, &request.id).await?;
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
            holds::protected(path, &request.operation)
        } else {
            error
        }
    })
}

async fn take(
    tx: &mut Transaction,
    actor: &Actor,
    path: &StatePath,
    request: &Request,
) -> Result<()> {
    let (now, provenance) = (Time::now(), actor.provenance_on(path));
    let is_emergency = actor.has_broken_glass(Scope::Path(path));
    let row = columns! {
        path: path,
        id: &request.id,
        holder: &actor.name,
        principal: &actor.principal,
        provenance: &provenance,
        credential: &actor.credential,
        break_glass: provenance.break_glass.as_deref().filter(|_| is_emergency),
        source: &actor.address(),
        session: &actor.session,
        who: &request.who,
        operation: &request.operation,
        client_version: &request.client_version,
        acquired_at: now,
        // A lock from `run` is its first heartbeat.
        heartbeat_at: actor.session.is_some().then_some(now),
    };
    if insert("locks", row).push("ON CONFLICT DO NOTHING").execute(tx).await? == 0 {
        let message = format!(
            "lock {} has ended and cannot be taken again; run the command anew",
            request.id
        );
        return Err(Error::new(Kind::Locked, "lock_ended", message));
    }
    Ok(())
}
