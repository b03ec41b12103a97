//! Showing runs.

use statekeep_api::words::tidy;
use statekeep_api::{GlobQuery, Paging, Remark, Run, RunPage, RunRecord, StatePath};
use statekeep_db::{Single, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::conformance;
use statekeep_formats::conformance::Judgement;
use statekeep_policy::{Actor, Operation, Scope};

use super::{find, report, select};
use crate::app::App;
use crate::authorize::perform;
use crate::paging;
use crate::paging::{Listed, OnPath};
use crate::plans::Record;
use crate::secrets::Masking;

impl OnPath for Run {
    fn path(&self) -> &StatePath {
        &self.path
    }
}

impl Listed for Run {
    fn cursor(&self) -> String {
        format!("{}:{}", self.id, self.started_at.micros())
    }
}

/// Newest first.
pub async fn list(app: &App, actor: &Actor, filter: GlobQuery, paging: Paging) -> Result<RunPage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        paging::newest_first(paging::within(select(), glob), "started_at", after)
    };
    paging::page_of_paths(app, actor, Operation::ListRuns, glob, paging, query).await
}

pub async fn show(app: &App, actor: &Actor, id: &str) -> Result<RunRecord> {
    let run = find(&mut app.store.read().await?, &tidy(id)).await?;
    let path = run.as_ref().map(|run| run.path.clone());
    perform(app, actor, Operation::ListRuns, Scope::of_list(path.as_ref()), async {
        let absent =
            || Error::not_found(format!("there is no run {}; see `statekeep runs list`", tidy(id)));
        record(app, actor, run.ok_or_else(absent)?).await
    })
    .await
}

pub async fn record(app: &App, viewer: &Actor, run: Run) -> Result<RunRecord> {
    let mut db = app.store.read().await?;
    let mut plan =
        Record::load(&mut db, &run.plan_id).await?.describe_to(app, &mut db, viewer).await?;
    plan.approvals.retain(|approval| approval.used_by.as_ref() == Some(&run.id));
    let Judgement { violations, warnings, pending, unmoved } =
        report(app, &mut db, &run.id).await?;
    let query =
        sql("SELECT id AS value FROM quarantine WHERE path = $1 AND run_id = $2 ORDER BY id");
    let quarantined = query.bind(&run.path).bind(&run.id).all(&mut db).await?;
    drop(db);
    // An instance's key can be a secret, and one that the plan did not have.
    let masking = match violations.is_empty() {
        true => Masking::as_scanned(app, &run.path).await?,
        false => Masking::of(app, &run.path).await?,
    };
    let masker = masking.masker(&[]);
    let shown = |remarks: Vec<conformance::Remark>| {
        let one = |it: conformance::Remark| Remark {
            address: masker.name(&it.address),
            message: masker.name(&it.message),
        };
        remarks.into_iter().map(one).collect()
    };
    Ok(RunRecord {
        violations: shown(violations),
        warnings: shown(warnings),
        pending: shown([pending, unmoved].concat()),
        quarantined: quarantined.into_iter().map(|Single(id)| id).collect(),
        run,
        plan,
    })
}
