//! The apply of an approved state edit: a whole run, in one transaction.

use statekeep_api::{Code, EditState, HoldKind, RunRecord};
use statekeep_db::change;
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};

use super::{append, replace, require_unmoved};
use crate::app::App;
use crate::authorize::perform;
use crate::blobs::Sealed;
use crate::history::versions;
use crate::history::versions::Origin;
use crate::operations::plans::edit;
use crate::operations::secrets::eviction;
use crate::plans::Record;
use crate::runs::{credential, lifecycle, list};
use crate::states::{State, holds};
use crate::{locks, plans, runs};

pub async fn apply_edit(app: &App, actor: &Actor, id: &str) -> Result<RunRecord> {
    let record = plans::require(app, actor, Operation::ApplyUnprotected, id).await?;
    let path = &record.path;
    let operation = plans::apply_operation(app, &record.path);
    perform(app, actor, operation, Scope::Path(path), async {
        if !record.is_edit {
            return Err(Error::invalid(
                Code::OtherPlan,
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
        let stored = versions::open(app, &seen, record.base_version).await?;
        let rules = app.policy.get().rules(path);
        let edited = move || {
            replace::above(edit::operate(&rules, &stored, &edit)?.0.into(), seen.top_serial)
        };
        let sealed = Sealed::new(tokio::task::spawn_blocking(edited).await??).await?;
        let run = change!(app.store, path, [app, actor, path, record], |tx| {
            let state = State::lock_existing(tx, &path).await?;
            let plan = Record::load(tx, &record.id).await?.describe(&app, tx).await?;
            plans::require_ready(&app, tx, &actor, &plan).await?;
            require_unmoved(&state, Some(plan.base_version))?;
            locks::require_none(tx, &state).await?;
            let (run_scope, _) = credential::register(tx, &actor, &record, operation).await?;
            lifecycle::start(&app, tx, &actor, &state, &run_scope, "").await?;
            let reason = Some(format!("run {}", run_scope.run_id));
            let origin = Origin {
                operation: Operation::Write,
                name: "edit",
                number: None,
                lock: None,
                reason,
                authored_at: None,
            };
            let saved = append(&app, tx, &actor, &state, sealed, origin).await?;
            runs::note_write(tx, &run_scope.run_id, saved.version).await?;
            lifecycle::end(&app, tx, &state, &run_scope.run_id).await?;
            if evicts {
                holds::place(tx, &actor, &state, HoldKind::Evicting, eviction::message(&path))
                    .await?;
            }
            runs::find(tx, &run_scope.run_id)
                .await?
                .ok_or_else(|| Error::fault("a new run is not there"))
        });
        list::record(app, actor, run.await?).await
    })
    .await
}
