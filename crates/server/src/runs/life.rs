//! A run's start, end and verdict.

use statekeep_api::{FinishedRun, PlanStatus, Run, Time, Verdict};
use statekeep_formats::conformance::Judgement;

use super::credential::Mandate;
use super::{find, list, report, set_report};
use crate::app::App;
use crate::audit::NewEvent;
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;
use crate::plans::review::Details;
use crate::plans::{self, Record};
use crate::policy::{Operation, Scope, granted, perform};
use crate::secrets::masking;
use crate::states::State;
use crate::states::holds::Intent;
use crate::store::{Transaction, change, sql};

/// Fails unless the lock may use the approval up. `state` must be locked.
pub async fn require_startable(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    mandate: &Mandate,
    state: &State,
    intent: Intent,
) -> Result<()> {
    let plan = Record::load(tx, &mandate.plan_id).await?.describe_to(app, tx, actor).await?;
    let may_apply =
        granted(&actor.grants, plans::apply_operation(app, &state.path), Scope::Path(&state.path));
    let refusal = match plans::require_ready(app, tx, actor, &plan).await {
        Err(error) if matches!(error.kind, Kind::Fault | Kind::Unavailable) => return Err(error),
        Err(error) => error,
        Ok(()) if intent != Intent::Apply || !may_apply => Error::conflict(
            "not_an_apply",
            format!("this credential is for applying plan {}, and nothing else", plan.id),
        ),
        Ok(()) if state.head.unwrap_or(0) != plan.base_version => Error::conflict(
            "stale",
            format!("plan {} is stale: the state has moved on. Plan again", plan.id),
        ),
        Ok(()) => return Ok(()),
    };
    // The only kind of refusal that clients print.
    Err(Error { kind: Kind::Locked, ..refusal })
}

pub async fn start(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    mandate: &Mandate,
    lock_id: &str,
) -> Result<()> {
    let Mandate { run_id, plan_id, path } = mandate;
    let record = Record::load(tx, plan_id).await?;
    let approvals = record.describe(app, tx).await?.approvals;
    let approvals: Vec<_> = approvals.into_iter().filter(|approval| approval.valid).collect();
    for approval in &approvals {
        let update = sql(
            "UPDATE approvals SET used_by = $1 WHERE plan_id = $2 AND principal = $3 AND created_at = $4",
        );
        update
            .bind(run_id)
            .bind(plan_id)
            .bind(&approval.principal)
            .bind(approval.created_at)
            .execute(tx)
            .await?;
    }
    record
        .set_status(
            tx,
            PlanStatus::Applying,
            Some(format!("run {run_id} of {} has it", actor.name)),
        )
        .await?;
    let update = sql(
        "UPDATE runs SET started_at = $1, lock_id = $2, verdict = $3 WHERE id = $4 AND started_at IS NULL",
    );
    if update
        .bind(Time::now())
        .bind(lock_id)
        .bind(Verdict::Running.to_string())
        .bind(run_id)
        .execute(tx)
        .await?
        == 0
    {
        return Err(Error::new(
            Kind::Locked,
            "used",
            format!("run {run_id} has had its one lock; apply anew"),
        ));
    }
    let details = Details::load(app, tx, plan_id)
        .await?
        .ok_or_else(|| Error::fault("an open plan has no details"))?;
    set_report(app, tx, run_id, &details.unwritten).await?;
    // Only now, or a plan that nobody approves could have values hidden from every later review.
    masking::remember(app, tx, path, details.marked).await?;

    let approvers: Vec<String> = approvals.into_iter().map(|approval| approval.approver).collect();
    let event =
        NewEvent::new(actor, Operation::StartRun).path(path).with("plan_id", plan_id.as_str());
    tx.record(event.with("planner", record.planner).with("approvers", approvers));
    Ok(())
}

fn verdict_of(Judgement { violations, pending, unmoved, .. }: &Judgement) -> Verdict {
    match (violations.is_empty(), pending.is_empty() && unmoved.is_empty()) {
        (false, _) => Verdict::Violation,
        (true, false) => Verdict::Incomplete,
        (true, true) => Verdict::Complete,
    }
}

/// Records the verdict, and what becomes of the plan.
async fn settle(tx: &mut Transaction, run: &Run, verdict: Verdict, is_final: bool) -> Result<()> {
    let update =
        sql("UPDATE runs SET verdict = $1, ended_at = coalesce(ended_at, $2) WHERE id = $3");
    update.bind(verdict.to_string()).bind(Time::now()).bind(&run.id).execute(tx).await?;
    if verdict != run.verdict || run.ended_at.is_none() {
        let event = NewEvent::by_server("run.end").path(&run.path).version(run.last_version);
        tx.record(
            event
                .with("run_id", run.id.as_str())
                .with("plan_id", run.plan_id.as_str())
                .with("verdict", verdict.to_string()),
        );
    }
    let plan = Record::load(tx, &run.plan_id).await?;
    let is_unused = run.last_version.is_none() && verdict != Verdict::Violation;
    // Since the lock ended, the plan may have been voided, or approved and taken again.
    let is_still_ours = run.ended_at.is_none()
        || super::last(tx, &run.path).await?.is_some_and(|last| last.id == run.id);
    if plan.content_id.is_none() || !is_still_ours {
        return Ok(());
    }
    if is_unused && verdict == Verdict::Incomplete {
        let note = format!("run {} wrote nothing, so it can be approved again", run.id);
        return plan.set_status(tx, PlanStatus::Pending, Some(note)).await;
    }
    let note = format!("run {} of {} used it", run.id, run.applier);
    plan.set_status(tx, PlanStatus::Applied, Some(note)).await?;
    // A replacement can equal the old object, so only the exit code tells that from a failure.
    if is_unused && !is_final { Ok(()) } else { plans::discard(tx, &plan).await }
}

/// Called however the run's lock ends. The state's row must be locked.
pub async fn end(app: &App, tx: &mut Transaction, id: &str) -> Result<()> {
    let run =
        find(tx, id).await?.ok_or_else(|| Error::fault("a lock names a run that is not there"))?;
    let verdict = match report(app, tx, id).await {
        // The lock must end all the same.
        Err(error) if error.is_damage() => Verdict::Violation,
        report => verdict_of(&report?),
    };
    settle(tx, &run, verdict, false).await
}

/// The applier's word on how the client exited. It settles what no state can show, and never
/// clears a violation or a pending change.
pub async fn finish(app: &App, actor: &Actor, exit_code: u8) -> Result<FinishedRun> {
    perform(app, actor, Operation::FinishRun, Scope::Anywhere, async {
        let Some(Mandate { run_id, path, .. }) = &actor.mandate else {
            return Err(Error::invalid("not_a_run", "only a run's own credential can finish it"));
        };
        let run = change!(app.store, path, [app, path, run_id], |tx| {
            State::lock(tx, &path).await?;
            let Some(run) = find(tx, &run_id).await? else {
                sql("DELETE FROM runs WHERE id = $1").bind(&run_id).execute(tx).await?;
                return Ok(None);
            };
            if run.exit_code.is_none() {
                let update = sql("UPDATE runs SET exit_code = $1 WHERE id = $2");
                update.bind(i64::from(exit_code)).bind(&run_id).execute(tx).await?;
                if run.ended_at.is_some() && run.verdict != Verdict::Violation {
                    let verdict = refine(&app, tx, &run, exit_code).await?;
                    settle(tx, &run, verdict, true).await?;
                }
            }
            find(tx, &run_id).await
        });
        match run.await? {
            Some(run) => Ok(FinishedRun { run: Some(list::record(app, actor, run).await?) }),
            None => Ok(FinishedRun { run: None }),
        }
    })
    .await
}

async fn refine(app: &App, tx: &mut Transaction, run: &Run, exit_code: u8) -> Result<Verdict> {
    if exit_code != 0 {
        return Ok(Verdict::Incomplete);
    }
    let mut judgement = report(app, tx, &run.id).await?;
    for mut remark in std::mem::take(&mut judgement.unmoved) {
        remark.message = "its provider reported success, and stored the values from before".into();
        judgement.warnings.push(remark);
    }
    set_report(app, tx, &run.id, &judgement).await?;
    Ok(verdict_of(&judgement))
}
