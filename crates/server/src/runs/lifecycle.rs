//! A run's start, end and verdict.

use statekeep_api::{Code, PlanStatus, Run, Time, Verdict};
use statekeep_db::{Transaction, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_formats::conformance::Judgement;
use statekeep_policy::lifecycle::{PlanEvent, RunEvent, next_verdict};
use statekeep_policy::{Actor, Intent, Operation, RunScope, Scope, granted};

use super::{find, report, set_report};
use crate::app::App;
use crate::event::NewEvent;
use crate::plans;
use crate::plans::review::Details;
use crate::plans::{Record, approvals};
use crate::secrets::masking;
use crate::states::LockedState;

/// Fails unless the lock may use the approval up.
pub async fn require_startable(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    run_scope: &RunScope,
    state: &LockedState,
    intent: Intent,
) -> Result<()> {
    let plan = Record::load(tx, &run_scope.plan_id).await?.describe_to(app, tx, actor).await?;
    let may_apply =
        granted(&actor.grants, plans::apply_operation(app, &state.path), Scope::Path(&state.path));
    let refusal = match plans::require_ready(app, tx, actor, &plan).await {
        Err(error) if matches!(error.kind, Kind::Fault | Kind::Unavailable) => return Err(error),
        Err(error) => error,
        Ok(()) if intent != Intent::Apply || !may_apply => Error::conflict(
            Code::NotAnApply,
            format!("this credential is for applying plan {}, and nothing else", plan.id),
        ),
        Ok(()) if state.head.unwrap_or(0) != plan.base_version => Error::conflict(
            Code::Stale,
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
    state: &LockedState,
    run_scope: &RunScope,
    lock_id: &str,
) -> Result<()> {
    let RunScope { run_id, plan_id, path } = run_scope;
    let record = Record::load(tx, plan_id).await?;
    let approvals = record.describe(app, tx).await?.approvals;
    let approvals: Vec<_> = approvals.into_iter().filter(|approval| approval.valid).collect();
    approvals::use_up(tx, state, plan_id, &approvals, run_id).await?;
    let note = |_| Some(format!("run {run_id} of {} has it", actor.name));
    let started = record.advance(tx, state, PlanEvent::RunStarted, note).await?;
    started.ok_or_else(|| Error::fault("a run began on a plan that is not open"))?;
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
            Code::Used,
            format!("run {run_id} already used its lock; run `statekeep apply` again"),
        ));
    }
    let details = Details::load(app, tx, plan_id)
        .await?
        .ok_or_else(|| Error::fault("an open plan has no details"))?;
    set_report(app, tx, run_id, &details.unwritten).await?;
    // Only now, or a plan that nobody approves could have values hidden from every later review.
    masking::remember(app, tx, state, details.marked).await?;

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
async fn settle(
    tx: &mut Transaction,
    state: &LockedState,
    run: &Run,
    event: RunEvent,
) -> Result<()> {
    let verdict = next_verdict(run.verdict, event);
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

    // Since the lock ended, the plan may have been voided, or approved and taken again.
    let is_still_ours = run.ended_at.is_none()
        || super::last(tx, &run.path).await?.is_some_and(|last| last.id == run.id);
    if plan.content_id.is_none() || !is_still_ours {
        return Ok(());
    }
    let has_written = run.last_version.is_some();
    let note = |status| match status {
        PlanStatus::Pending => {
            Some(format!("run {} wrote nothing, so it can be approved again", run.id))
        }
        _ => Some(format!("run {} of {} used it", run.id, run.applier)),
    };
    let status =
        plan.advance(tx, state, PlanEvent::RunEnded { verdict, has_written }, note).await?;
    // A replacement can equal the old object, so only the exit code tells that from a failure.
    let awaits_exit_code = !has_written
        && matches!(event, RunEvent::LockEnded { .. })
        && verdict != Verdict::Violation;
    if status == Some(PlanStatus::Applied) && !awaits_exit_code {
        plans::discard(tx, &plan).await?;
    }
    Ok(())
}

/// Called however the run's lock ends.
pub async fn end(app: &App, tx: &mut Transaction, state: &LockedState, id: &str) -> Result<()> {
    let run =
        find(tx, id).await?.ok_or_else(|| Error::fault("a lock names a run that is not there"))?;
    let judged = match report(app, tx, id).await {
        // The lock must end all the same.
        Err(error) if error.is_damage() => Verdict::Violation,
        report => verdict_of(&report?),
    };
    settle(tx, state, &run, RunEvent::LockEnded { judged }).await
}

/// Returns the run, or `None` if it never took its lock; then it is forgotten.
pub async fn note_exit(
    app: &App,
    tx: &mut Transaction,
    state: &LockedState,
    id: &str,
    exit_code: u8,
) -> Result<Option<Run>> {
    let Some(run) = find(tx, id).await? else {
        sql("DELETE FROM runs WHERE id = $1").bind(id).execute(tx).await?;
        return Ok(None);
    };
    if run.exit_code.is_none() {
        let update = sql("UPDATE runs SET exit_code = $1 WHERE id = $2");
        update.bind(i64::from(exit_code)).bind(id).execute(tx).await?;
        if run.ended_at.is_some() && run.verdict != Verdict::Violation {
            let event = match exit_code {
                0 => RunEvent::ClientSucceeded { judged: judge_success(app, tx, &run).await? },
                _ => RunEvent::ClientFailed,
            };
            settle(tx, state, &run, event).await?;
        }
    }
    find(tx, id).await
}

/// A client that succeeded has made even the changes that left no trace in the state.
async fn judge_success(app: &App, tx: &mut Transaction, run: &Run) -> Result<Verdict> {
    let mut judgement = report(app, tx, &run.id).await?;
    for mut remark in std::mem::take(&mut judgement.unmoved) {
        remark.message = "its provider reported success, and stored the values from before".into();
        judgement.warnings.push(remark);
    }
    set_report(app, tx, &run.id, &judgement).await?;
    Ok(verdict_of(&judgement))
}
