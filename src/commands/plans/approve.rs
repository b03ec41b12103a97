use std::time::Duration;

use anyhow::bail;
use clap::Args;
use statekeep_api::{Decide, Plan, summary};

use crate::connect;
use crate::output::{Output, note};

/// Approve plans
#[derive(Args)]
#[command(
    after_help = "Example:\n  statekeep approve 4f9c2a7d1e0b8365 --comment 'CHG-204' --expires 2h"
)]
pub struct Approve {
    /// The plans
    #[arg(required = true, value_name = "ID")]
    ids: Vec<String>,
    /// It goes on the run's record
    #[arg(long)]
    comment: Option<String>,
    /// How long the approval lasts [default: as long as the path allows]
    #[arg(long,  value_name = "DURATION", value_parser = humantime::parse_duration)]
    expires: Option<Duration>,
}

/// Reject a plan, for good
#[derive(Args)]
#[command(
    after_help = "Example:\n  statekeep reject 4f9c2a7d1e0b8365 --comment 'it replaces the database'"
)]
pub struct Reject {
    /// The plan
    id: String,
    /// Why
    #[arg(long)]
    comment: Option<String>,
}

fn outcome(plan: &Plan) -> String {
    let Plan { id, path, status, .. } = plan;
    format!(
        "Plan {id} for {path} is {status} (approvals: {}): {}.\n",
        summary::approvals(plan),
        summary::counts(&plan.counts)
    )
}

impl Approve {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::client().await?;
        let mut plans = Vec::<Plan>::new();
        let mut errors = Vec::new();
        for id in self.ids {
            let ttl_seconds = self.expires.map(|life| life.as_secs());
            match client
                .post("plans/approve", &Decide { id, comment: self.comment.clone(), ttl_seconds })
                .await
            {
                Ok(plan) => plans.push(plan),
                Err(error) => errors.push(error),
            }
        }
        if !plans.is_empty() {
            output.result(&serde_json::json!({"plans": plans}), || {
                plans.iter().map(outcome).collect()
            })?;
        }
        let last = errors.pop();
        errors.iter().for_each(|error| note(format!("error: {error}")));
        if let Some(error) = last { bail!(error) } else { Ok(()) }
    }
}

impl Reject {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let request = Decide { id: self.id, comment: self.comment, ttl_seconds: None };
        let plan: Plan = connect::client().await?.post("plans/reject", &request).await?;
        output.result(&plan, || format!("Plan {} for {} is rejected.", plan.id, plan.path))
    }
}
