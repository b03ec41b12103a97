//! A plan's row, and the plan as callers see it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use statekeep_api::words::tidy;
use statekeep_api::{
    Approval, Attachment, Checkout, Counts, Plan, PlanRun, PlanStatus, Product, Provenance,
    Provider, StatePath, Time, Upstream,
};
use statekeep_db::{Connection, Sql, Transaction, from_row, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::lifecycle::{PlanEvent, next_status};
use statekeep_policy::{Actor, Operation, Scope, approval};

use super::{approvals, reads};
use crate::app::App;
use crate::authorize::perform;
use crate::states::LockedState;

/// `status` is never `Approved`, and `Expired` only some time after it is so.
#[derive(Clone)]
pub struct Record {
    pub id: String,
    pub path: StatePath,
    /// Its place among the path's content.
    pub number: i64,
    pub status: PlanStatus,
    pub note: Option<String>,
    pub base_version: i64,
    /// The path had a state when it was made.
    pub has_base: bool,
    pub is_edit: bool,
    pub outdated: bool,
    pub planner: String,
    pub principal: String,
    pub provenance: Provenance,
    pub created_at: Time,
    pub expires_at: Time,
    /// The keyed fingerprint of what it would do.
    pub change_fingerprint: String,
    pub content_id: Option<String>,
    facts: Vec<u8>,
}

from_row!(Record {
    id,
    path,
    number,
    status,
    note,
    base_version,
    has_base,
    is_edit,
    outdated,
    planner,
    principal,
    provenance,
    created_at,
    expires_at,
    change_fingerprint,
    content_id,
    facts
});

/// What is kept of the file for good, sealed.
#[derive(Serialize, Deserialize)]
pub struct Facts {
    pub sha256: String,
    pub client: Product,
    pub client_version: String,
    pub providers: Vec<Provider>,
    pub counts: Counts,
    pub checkout: Option<Checkout>,
    pub attach: Vec<String>,
    pub attachments: Vec<Attachment>,
    pub upstreams: Vec<Upstream>,
    pub untracked_reads: u64,
    /// The rest is missing from a plan of the first release, and then takes its strictest value.
    #[serde(default)]
    pub full: bool,
    #[serde(default)]
    pub given_variables: bool,
    /// `None` stands for all.
    #[serde(default)]
    pub changed_outputs: Option<BTreeSet<String>>,
    /// A fingerprint of each value that reaches a provider's settings or a provisioner, by its name.
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
}

impl Facts {
    pub fn new(sha256: String, client: Product, client_version: String, counts: Counts) -> Self {
        Self {
            sha256,
            client,
            client_version,
            counts,
            providers: Vec::new(),
            checkout: None,
            attach: Vec::new(),
            attachments: Vec::new(),
            upstreams: Vec::new(),
            untracked_reads: 0,
            full: false,
            given_variables: false,
            changed_outputs: None,
            inputs: BTreeMap::new(),
        }
    }
}

/// The plan with this id. Only a caller who could do `operation` somewhere hears that there is none.
pub async fn require(app: &App, actor: &Actor, operation: Operation, id: &str) -> Result<Record> {
    let found = Record::select().with("AND id = ?", Some(tidy(id)));
    let found = found.optional(&mut app.store.read().await?).await?;
    let absent = async {
        Err(Error::not_found(format!(
            "there is no plan {}; see `statekeep review --all`",
            tidy(id)
        )))
    };
    match found {
        Some(record) => reads::refresh(app, record).await,
        None => perform(app, actor, operation, Scope::Anywhere, absent).await,
    }
}

impl Record {
    /// All but the reviews, which can be large.
    pub fn select() -> Sql {
        sql("SELECT id, path, number, status, note, base_version, has_base, is_edit, outdated, planner, principal, provenance,
                    created_at, expires_at, essence AS change_fingerprint, content_id, facts
             FROM plans WHERE TRUE")
    }

    pub async fn load(db: &mut Connection, id: &str) -> Result<Self> {
        Self::select().with("AND id = ?", Some(id)).one(db).await
    }

    /// The only change of a plan's status. Returns the new one, or `None` if the event left it as it was.
    pub async fn advance(
        &self,
        tx: &mut Transaction,
        _: &LockedState,
        event: PlanEvent,
        note: impl FnOnce(PlanStatus) -> Option<String>,
    ) -> Result<Option<PlanStatus>> {
        let Some(status) = next_status(self.status, event) else { return Ok(None) };
        let update = sql("UPDATE plans SET status = $1, note = $2 WHERE id = $3");
        update.bind(status.to_string()).bind(&note(status)).bind(&self.id).execute(tx).await?;
        Ok(Some(status))
    }

    pub fn facts(&self, app: &App) -> Result<Facts> {
        app.keys.unseal(&self.facts, &format!("plan-facts/{}", self.id))
    }

    /// Oldest first.
    pub async fn runs(&self, db: &mut Connection) -> Result<Vec<PlanRun>> {
        let runs = sql(
            "SELECT id, verdict FROM runs WHERE plan_id = $1 AND started_at IS NOT NULL ORDER BY started_at",
        );
        runs.bind(&self.id).all(db).await
    }

    /// As a caller may see it, with its runs. Other paths are named only where it has a role.
    pub async fn describe_to(
        &self,
        app: &App,
        db: &mut Connection,
        viewer: &Actor,
    ) -> Result<Plan> {
        let mut plan = self.describe(app, db).await?;
        plan.runs = self.runs(db).await?;
        for hidden in plan.upstreams.extract_if(.., |it| !viewer.has_role_on(&it.path)) {
            plan.other_upstreams += 1;
            if plan.note == Some(reads::changed(hidden.path.as_str())) {
                plan.note = Some(reads::changed(reads::UNNAMED));
            }
        }
        Ok(plan)
    }

    /// With the approvals judged by the policy, the time and revocations as they are now.
    pub async fn describe(&self, app: &App, db: &mut Connection) -> Result<Plan> {
        let rules = app.policy.get().rules(&self.path);
        let approvals = approvals::of_plan(db, &self.id, self.status, &rules).await?;
        let status = approval::status(self.status, self.expires_at, &approvals, &rules);
        let is_linked = |it: &Approval| it.provenance.person_linked && !it.delegated;
        let Facts {
            sha256,
            client,
            client_version,
            providers,
            counts,
            checkout,
            attach,
            attachments,
            upstreams,
            untracked_reads,
            full,
            given_variables,
            ..
        } = self.facts(app)?;
        let Self {
            id,
            path,
            note,
            base_version,
            planner,
            principal,
            provenance,
            created_at,
            expires_at,
            ..
        } = self.clone();
        Ok(Plan {
            separation_verified: provenance.person_linked
                && approvals.iter().filter(|it| !it.rejected).all(is_linked),
            required_approvals: rules.approvals,
            outdated: self.outdated,
            full,
            given_variables,
            other_upstreams: 0,
            upstream_running: false,
            runs: Vec::new(),
            id,
            path,
            status,
            note,
            sha256,
            base_version,
            client,
            client_version,
            providers,
            counts,
            checkout,
            attach,
            attachments,
            upstreams,
            untracked_reads,
            window_opens_at: rules
                .next_window()
                .map(|window| window.start)
                .filter(|start| *start > Time::now()),
            planner,
            principal,
            provenance,
            created_at,
            expires_at,
            approvals,
        })
    }
}
