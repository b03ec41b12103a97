use anyhow::bail;
use clap::Args;
use statekeep_api::{IdQuery, Plan as Submitted, SubmitQuery};

use super::review;
use super::steps::{Arguments, Steps};
use crate::commands::run::announce;
use crate::locate::Which;
use crate::output::Output;

/// Plan, and submit the plan for approval
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep plan prod/network
  statekeep plan prod/network --format json -- -var-file=prod.tfvars

It runs `init` and `plan` in this folder, with STATEKEEP_TF or else terraform or tofu, and prints the review.")]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    arguments: Arguments,
}

impl Plan {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let (steps, session) = Steps::begin(self.which, self.arguments).await?;
        let submit = session.within(async |session, status| {
            // The plan itself is what lifts that one.
            if let Some(hold) = status.holds.iter().find(|hold| hold.kind != "needs-plan") {
                bail!("{}", hold.message);
            }
            let client = session.client();
            announce(&client, &status).await;
            let (file, _) = steps.plan(session).await?;
            let query = SubmitQuery { path: status.path, client: steps.terraform.product };
            let upload = async {
                let Submitted { id, .. } = client.upload("plans", &query, file.into()).await?;
                Ok(client.get("plans/review", &IdQuery { id }).await?)
            };
            session.wait_for(upload).await
        });
        review::print(output, &submit.await?)
    }
}
