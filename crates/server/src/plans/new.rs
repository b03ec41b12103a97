//! Storing a new plan.

use statekeep_api::{PlanStatus, Product, StatePath, Time};
use statekeep_db::{Single, Transaction, Value, columns, insert, sql};
use statekeep_error::Result;
use statekeep_policy::Actor;
use statekeep_review::without_values;
use statekeep_seal::OwnerKind;

use super::record::Facts;
use super::review::Details;
use crate::app::App;
use crate::blobs::{BlobOwner, Sealed};
use crate::states::LockedState;

pub struct NewPlan<'a> {
    pub id: &'a str,
    pub path: &'a StatePath,
    pub base_version: i64,
    pub expires_at: Time,
    pub change_fingerprint: String,
    pub facts: &'a Facts,
    pub details: &'a Details,
}

/// A row that lacks only what the transaction decides.
pub struct PendingRow(Vec<(&'static str, Value)>);

impl NewPlan<'_> {
    /// A review can be large, so it is sealed before the transaction opens.
    pub fn seal(self, app: &App, planner: &Actor) -> Result<PendingRow> {
        let Self { id, path, base_version, expires_at, change_fingerprint, facts, details } = self;
        let outline = without_values(details.review.clone());
        Ok(PendingRow(columns! {
            id: id,
            path: path,
            status: PlanStatus::Pending.to_string(),
            base_version: base_version,
            is_edit: facts.client == Product::Statekeep,
            planner: &planner.name,
            principal: &planner.principal,
            provenance: &planner.provenance_on(path),
            created_at: Time::now(),
            expires_at: expires_at,
            essence: change_fingerprint,
            facts: app.keys.seal(facts, &format!("plan-facts/{id}"))?,
            outline: app.keys.seal(&outline, &format!("plan-outline/{id}"))?,
            details: app.keys.seal(details, &format!("plan-details/{id}"))?,
        }))
    }
}

impl PendingRow {
    /// Stores the plan with its file, and returns the file's digest.
    pub async fn insert(
        mut self,
        app: &App,
        tx: &mut Transaction,
        state: &LockedState,
        file: Sealed<()>,
    ) -> Result<String> {
        let next = sql("SELECT coalesce(max(number), 0) + 1 AS value FROM plans WHERE path = $1");
        let Single(number) = next.bind(&state.path).one(tx).await?;
        let blob = file.insert(app, tx, BlobOwner { state, kind: OwnerKind::Plan, number }).await?;
        self.0.extend(columns! {
            number: number,
            has_base: state.current().is_some(),
            size: blob.size,
            digest: &blob.digest,
            content_id: blob.content_id,
            wrapped_key: blob.wrapped_key,
        });
        insert("plans", self.0).execute(tx).await?;
        Ok(blob.digest)
    }
}
