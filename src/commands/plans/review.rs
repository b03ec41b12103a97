use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use statekeep_api::{Glob, Plan, PlanFilter, PlanPage, PlanStatus, summary};
use strum::VariantNames;

use crate::connect;
use crate::output::{self, Format, Limit, Output, age};
use crate::render::combined::Combined;
use crate::render::{markdown, text};

/// Show what a plan would do, or list the plans that wait for you
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep review
  statekeep review 4f9c2a7d1e0b8365
  statekeep review 4f9c2a7d1e0b8365 --format markdown > comment.md

Approvers see the values that are not secret. The Markdown has none, so it is safe to post.")]
pub struct Review {
    /// The plan; several give one combined review
    #[arg(value_name = "ID")]
    id: Vec<String>,
    /// List only the plans of this path, or of those that match this glob
    #[arg(long, conflicts_with = "id")]
    path: Option<Glob>,
    /// List every plan, newest first
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// List every plan that has this status
    #[arg(long, conflicts_with = "id", value_parser = PossibleValuesParser::new(PlanStatus::VARIANTS).try_map(|it| it.parse::<PlanStatus>()))]
    status: Option<PlanStatus>,
    #[command(flatten)]
    limit: Limit,
}

pub fn print(output: &Output, review: &statekeep_api::Review) -> anyhow::Result<()> {
    match output.format {
        Format::Markdown => Ok(output::raw(markdown::render(review).as_bytes())?),
        _ => output.result(review, || text::render(review)),
    }
}

fn row(plan: &Plan) -> [String; 7] {
    [
        plan.id.clone(),
        plan.path.to_string(),
        summary::status(plan),
        summary::approvals(plan),
        format!("{} ago", age(plan.created_at)),
        plan.planner.clone(),
        summary::counts(&plan.counts),
    ]
}

impl Review {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let Self { id, path, all, status, limit } = self;
        let client = connect::client().await?;
        let mut combined = Combined::default();
        for id in id {
            combined.plans.push(client.review(id).await?);
        }
        match &combined.plans[..] {
            [] => {}
            [review] => return print(output, review),
            _ => return combined.print(output),
        }
        anyhow::ensure!(
            output.format != Format::Markdown,
            "name the plan whose review is to be Markdown"
        );
        let none = match (&path, all || status.is_some()) {
            (None, false) => "No plan waits for you. --all lists the others.",
            (Some(_), false) => {
                "No plan waits for you. --all lists the others, and a folder is written like 'prod/**'."
            }
            (Some(_), true) => "No plan matches. A folder is written like 'prod/**'.",
            (None, true) if status.is_some() => "No plan has that status.",
            (None, true) => "There are no plans.",
        };
        let plans = client
            .list::<PlanPage>("plans", &PlanFilter { path, all, status }, limit.limit)
            .await?;
        let heading = ["ID", "PATH", "STATUS", "APPROVALS", "PLANNED", "BY", "CHANGES"];
        output.list(("plans", &plans), none, heading, row)
    }
}
