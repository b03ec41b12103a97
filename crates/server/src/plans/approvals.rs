//! The approvals and rejections of a plan, as they are stored.

use statekeep_api::{Approval, PlanStatus};
use statekeep_db::{Connection, Transaction, from_row, sql};
use statekeep_error::Result;
use statekeep_policy::Rules;
use statekeep_policy::approval::{self, Approver};

use crate::states::LockedState;

struct ApproverRow {
    is_token: bool,
}

from_row!(ApproverRow { is_token });

/// Oldest first, each with whether it counts now.
pub async fn of_plan(
    db: &mut Connection,
    plan_id: &str,
    stored: PlanStatus,
    rules: &Rules,
) -> Result<Vec<Approval>> {
    let query = sql("SELECT a.*, FALSE AS valid, t.principal IS NOT NULL AS is_token,
            t.revoked_at IS NOT NULL OR coalesce(r.revoked_at >= a.created_at, FALSE) AS revoked
        FROM approvals a LEFT JOIN tokens t ON t.principal = a.principal LEFT JOIN revocations r ON r.principal = a.principal
        WHERE plan_id = $1 ORDER BY a.created_at");
    let judge = |(approval, ApproverRow { is_token }): (Approval, _)| {
        let approver = Approver { is_token, is_revoked: approval.revoked };
        let valid = approval::counts(&approval, approver, stored, rules)?;
        Ok(Approval { valid, ..approval })
    };
    query.bind(plan_id).all(db).await?.into_iter().map(judge).collect()
}

/// Marks them as used by a run.
pub async fn use_up(
    tx: &mut Transaction,
    _: &LockedState,
    plan_id: &str,
    approvals: &[Approval],
    run_id: &str,
) -> Result<()> {
    for Approval { principal, created_at, .. } in approvals {
        let update = sql(
            "UPDATE approvals SET used_by = $1 WHERE plan_id = $2 AND principal = $3 AND created_at = $4",
        );
        update.bind(run_id).bind(plan_id).bind(principal).bind(*created_at).execute(tx).await?;
    }
    Ok(())
}
