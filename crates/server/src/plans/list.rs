//! Finding plans.

use statekeep_api::{Paging, Plan, PlanFilter, PlanPage, PlanStatus, StatePath};
use statekeep_error::Result;
use statekeep_policy::{Actor, Operation, Scope, allows};

use super::approve::obstacle;
use super::{Record, apply_operation, reads, require};
use crate::app::App;
use crate::authorize::perform;
use crate::paging;
use crate::paging::{Listed, OnPath, Rows};

impl OnPath for Record {
    fn path(&self) -> &StatePath {
        &self.path
    }
}

impl Listed for Record {
    fn cursor(&self) -> String {
        format!("{}:{}", self.id, self.created_at.micros())
    }
}

pub async fn show(app: &App, actor: &Actor, id: &str) -> Result<Plan> {
    let record = require(app, actor, Operation::ListPlans, id).await?;
    perform(app, actor, Operation::ListPlans, Scope::Path(&record.path), async {
        let mut db = app.store.read().await?;
        let mut plan = record.describe_to(app, &mut db, actor).await?;
        plan.upstream_running =
            plan.status.is_open() && reads::running_upstream(app, &mut db, id).await?.is_some();
        Ok(plan)
    })
    .await
}

/// Whether the actor could approve or apply it now.
pub fn waits_for(app: &App, actor: &Actor, plan: &Plan) -> bool {
    let may = |operation| allows(actor, operation, Scope::Path(&plan.path));
    match plan.status {
        PlanStatus::Pending if plan.full && plan.counts == statekeep_api::Counts::default() => {
            false
        }
        PlanStatus::Pending => obstacle(app, actor, plan).is_none(),
        PlanStatus::Approved => may(apply_operation(app, &plan.path)),
        _ => false,
    }
}

/// Newest first. A page may be short, and still not the last.
pub async fn list(
    app: &App,
    actor: &Actor,
    filter: PlanFilter,
    paging: Paging,
) -> Result<PlanPage> {
    let mut page = open_or_all(app, actor, &filter, paging).await?;
    page.plans.retain(|plan| filter.all || filter.status.is_some() || waits_for(app, actor, plan));
    Ok(page)
}

/// Whoever they wait for.
pub async fn open_or_all(
    app: &App,
    actor: &Actor,
    filter: &PlanFilter,
    paging: Paging,
) -> Result<PlanPage> {
    let glob = filter.path.as_ref();
    let query = |after: Option<&str>| {
        // A plan that is stored as pending may be approved, stale or expired by now.
        let plans = match filter.status {
            None if filter.all => Record::select(),
            None | Some(PlanStatus::Pending | PlanStatus::Approved) => {
                Record::select().push("AND status = 'pending'")
            }
            Some(status @ (PlanStatus::Stale | PlanStatus::Expired)) => {
                Record::select().with("AND status IN ('pending', ?)", Some(status.to_string()))
            }
            Some(status) => Record::select().with("AND status = ?", Some(status.to_string())),
        };
        paging::newest_first(paging::within(plans, glob), "created_at", after)
    };
    let Rows::<Record>(records, next) =
        paging::page_of_paths(app, actor, Operation::ListPlans, glob, paging, query).await?;
    let mut plans = Vec::new();
    for record in records {
        let record = match record.status {
            PlanStatus::Pending => reads::refresh(app, record).await?,
            _ => record,
        };
        plans.push(record.describe_to(app, &mut app.store.read().await?, actor).await?);
    }
    plans.retain(|plan| {
        filter.status.map_or(filter.all || plan.status.is_open(), |it| it == plan.status)
    });
    Ok(PlanPage { plans, next })
}
