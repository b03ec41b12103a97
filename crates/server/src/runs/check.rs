//! Checking each write of a run against its plan.

use bytes::Bytes;
use statekeep_api::{Code, Counts, HoldKind, Run, StatePath, Verdict};
use statekeep_db::{Transaction, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::conformance::{Expectation, Judgement, Remark};
use statekeep_formats::plan::Plan;
use statekeep_formats::state::Snapshot;
use statekeep_policy::Actor;
use statekeep_policy::lifecycle::{RunEvent, next_verdict};

use super::{find, note_write, report, set_report};
use crate::app::App;
use crate::event::NewEvent;
use crate::history::versions;
use crate::plans;
use crate::plans::Record;
use crate::states::{LockedState, State, holds};

const MOST_VIOLATIONS: usize = 1000;

pub struct Checked {
    run_id: String,
    /// The run's last write when the check began.
    after: Option<i64>,
    judgement: Judgement,
}

fn violation(message: String) -> Judgement {
    Judgement {
        violations: vec![Remark { address: "state".into(), message }],
        ..Judgement::default()
    }
}

fn judge([plan, stored, earlier, write]: &[Bytes; 4]) -> anyhow::Result<Judgement> {
    fn optional(content: &Bytes) -> anyhow::Result<Option<Snapshot<'_>>> {
        Ok((!content.is_empty()).then(|| Snapshot::read(content)).transpose()?)
    }
    // The writer is waiting, so the plan is unpacked while the states are parsed.
    let (plan, write, stored) = std::thread::scope(|threads| {
        let plan = threads.spawn(|| Plan::read_admitted(plan));
        let write = Snapshot::read(write);
        let stored = optional(stored);
        (plan.join(), write, stored)
    });
    let plan = plan.map_err(|_| anyhow::anyhow!("its plan could not be read"))??;
    let expectation = Expectation::new(&plan, stored?.unwrap_or_default())?;
    // An earlier write that cannot be read is a violation already.
    Ok(expectation.judge(&write?, optional(earlier).ok().flatten().as_ref()))
}

async fn sources(app: &App, run: &Run, write: Bytes) -> Result<[Bytes; 4]> {
    let mut db = app.store.read().await?;
    let state = State::require(&mut db, &run.path).await?;
    let record = Record::load(&mut db, &run.plan_id).await?;
    drop(db);
    let version = async |number: Option<i64>| match number {
        Some(number) => versions::open(app, &state, number).await,
        None => Ok(Bytes::new()),
    };
    let base = Some(run.base_version).filter(|_| record.has_base);
    // An earlier write fixes only what the plan makes anew, and a new state's lineage.
    let Counts { create, replace, .. } = record.facts(app)?.counts;
    let earlier = run.last_version.filter(|_| create + replace > 0 || base.is_none());
    let (plan, stored, earlier) =
        tokio::try_join!(plans::open(app, &record), version(base), version(earlier))?;
    Ok([plan, stored, earlier, write])
}

/// The slow part, done before the write's transaction. `None` unless the actor's run is under way.
pub async fn check(app: &App, actor: &Actor, write: Bytes) -> Result<Option<Checked>> {
    let Some(run_scope) = &actor.run_scope else { return Ok(None) };
    let run = find(&mut app.store.read().await?, &run_scope.run_id).await?;
    let Some(run) = run.filter(|run| run.ended_at.is_none()) else { return Ok(None) };
    let judgement = match sources(app, &run, write).await {
        Ok(sources) => tokio::task::spawn_blocking(move || judge(&sources))
            .await?
            .map_err(|cause| cause.to_string()),
        // The write must be stored all the same, and what was not checked has not passed.
        Err(error) if error.is_damage() || error.code == Code::Stale => Err(error.message),
        Err(error) => return Err(error),
    };
    let judgement =
        judgement.unwrap_or_else(|cause| violation(format!("it cannot be checked: {cause}")));
    Ok(Some(Checked { run_id: run.id, after: run.last_version, judgement }))
}

impl Checked {
    async fn run(&self, tx: &mut Transaction) -> Result<Option<Run>> {
        Ok(find(tx, &self.run_id).await?.filter(|run| run.ended_at.is_none()))
    }

    /// The write has become `version`.
    pub async fn stored(
        self,
        app: &App,
        tx: &mut Transaction,
        actor: &Actor,
        state: &LockedState,
        version: i64,
    ) -> Result<()> {
        let run = self.run(tx).await?.filter(|run| run.last_version == self.after);
        let run = run.ok_or_else(|| Error::unavailable("two writes of one run overlapped"))?;
        note_write(tx, &run.id, version).await?;
        let earlier = report(app, tx, &run.id).await?.violations;
        note(app, tx, actor, state, &run, self.judgement, earlier).await
    }

    /// The write has gone to quarantine, which no honest apply's does while it holds its lock.
    pub async fn quarantined(
        self,
        app: &App,
        tx: &mut Transaction,
        actor: &Actor,
        state: &LockedState,
        refusal: &Error,
    ) -> Result<()> {
        let Some(run) = self.run(tx).await? else { return Ok(()) };
        let Judgement { violations: earlier, warnings, pending, unmoved } =
            report(app, tx, &run.id).await?;
        let violations =
            violation(format!("a write was quarantined as {}", refusal.code)).violations;
        note(
            app,
            tx,
            actor,
            state,
            &run,
            Judgement { violations, warnings, pending, unmoved },
            earlier,
        )
        .await
    }
}

async fn note(
    app: &App,
    tx: &mut Transaction,
    actor: &Actor,
    state: &LockedState,
    run: &Run,
    mut judgement: Judgement,
    mut violations: Vec<Remark>,
) -> Result<()> {
    let found = judgement.violations.len();
    // A later write cannot clear a violation.
    for violation in judgement.violations {
        if violations.len() < MOST_VIOLATIONS && !violations.contains(&violation) {
            violations.push(violation);
        }
    }
    judgement.violations = violations;
    set_report(app, tx, &run.id, &judgement).await?;
    if found == 0 || run.verdict == Verdict::Violation {
        return Ok(());
    }
    let freezes = app.policy.get().rules(&run.path).freezes;
    let update = sql("UPDATE runs SET verdict = $1, froze = $2 WHERE id = $3");
    update
        .bind(next_verdict(run.verdict, RunEvent::WriteViolated).to_string())
        .bind(freezes)
        .bind(&run.id)
        .execute(tx)
        .await?;
    if freezes {
        holds::place(tx, actor, state, HoldKind::Frozen, freeze_message(&run.path, &run.id))
            .await?;
    }
    let event =
        NewEvent::by_server("run.violation").path(&run.path).with("run_id", run.id.as_str());
    tx.record(
        event
            .with("applier", run.applier.as_str())
            .with("violations", found)
            .with("froze", freezes),
    );
    Ok(())
}

fn freeze_message(path: &StatePath, run: &str) -> String {
    format!(
        "{path} is frozen: run {run} wrote something that its approved plan does not allow. See `statekeep runs show {run}`; \
         an operator then runs `statekeep state accept {path} --reason …`, or restores a version"
    )
}
