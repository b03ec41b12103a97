//! The apply of an approved state edit: a whole run, in one transaction.

use statekeep_api::{EditState, RunRecord};

use super::{Origin, append, replace, require_unmoved};
use crate::app::App;
use crate::error::{Error, Result};
use crate::identity::Actor;
use crate::keys::content::Sealed;
use crate::plans::{self, Record};
use crate::policy::{Operation, Scope, perform};
use crate::states::{State, holds, versions};
use crate::store::change;
use crate::{locks, runs, secrets};

pub async fn apply_edit(app: &App, actor: &Actor, id: &str) -> Result<RunRecord> {
    let record = plans::require(app, actor, Operation::ApplyUnprotected, id).await?;
    let (path, operation) = (&record.path, plans::apply_operation(app, &record.path));
    perform(app, actor, operation, Scope::Path(path), async {
        if !record.is_edit {
            return Err(Error::invalid(
                "other_plan",
                format!("plan {} is no state edit; redeem it for a run", record.id),
            ));
        }
        let mut db = app.store.read().await?;
        let plan = record.describe_to(app, &mut db, actor).await?;
        plans::require_ready(app, &mut db, actor, &plan).await?;
        let seen = State::require(&mut db, path).await?;
        drop(db);
        let EditState { edit, evicts, .. } =
            serde_json::from_slice(&plans::open(app, &record).await?)?;
        let (stored, rules) =
            (versions::open(app, &seen, record.base_version).await?, app.policy.get().rules(path));
        let edited = move || {
            replace::above(plans::edit::operate(&rules, &stored, &edit)?.0.into(), seen.top_serial)
        };
        let sealed = Sealed::new(tokio::task::spawn_blocking(edited).await??).await?;
        let run = change!(app.store, path, [app, actor, path, record], |tx| {
            let state = State::lock(tx, &path).await?.ok_or_else(|| State::absent(&path))?;
            let plan = Record::load(tx, &record.id).await?.describe(&app, tx).await?;
            plans::require_ready(&app, tx, &actor, &plan).await?;
            require_unmoved(&state, Some(plan.base_version))?;
            locks::require_none(tx, &path).await?;
            let (mandate, _) = runs::credential::register(tx, &actor, &record, operation).await?;
            runs::life::start(&app, tx, &actor, &mandate, "").await?;
            let reason = Some(format!("run {}", mandate.run_id));
            let origin = Origin {
                operation: Operation::Write,
                name: "edit",
                number: None,
                lock: None,
                reason,
                authored_at: None,
            };
            let saved = append(&app, tx, &actor, &state, sealed, origin).await?;
            runs::note_write(tx, &mandate.run_id, saved.version).await?;
            runs::life::end(&app, tx, &mandate.run_id).await?;
            if evicts {
                holds::place(tx, &actor, &path, holds::EVICTING, secrets::eviction::message(&path))
                    .await?;
            }
            runs::find(tx, &mandate.run_id)
                .await?
                .ok_or_else(|| Error::fault("a new run is not there"))
        });
        runs::list::record(app, actor, run.await?).await
    })
    .await
}
