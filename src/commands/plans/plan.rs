use std::path::Path;
use std::process::ExitCode;

use clap::Args;
use statekeep_api::Review;
use statekeep_runner::checkout::changes::Changes;
use statekeep_runner::plan::Planning;
use statekeep_runner::roots::Roots;
use statekeep_runner::{Arguments, Runner};

use super::options::{ClientOptions, Many};
use super::review;
use crate::host;
use crate::locate::Which;
use crate::output::{Output, note};
use crate::render::combined::{Combined, Unplanned};

/// Plan, and submit the plan for approval
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep plan prod/network
  statekeep plan prod/app --attach 'build/*.zip' -- -var-file=prod.tfvars
  statekeep plan --changed-since origin/main --env prod --format markdown

It runs `init` and `plan` in the root's folder, with STATEKEEP_TF or else terraform or tofu, and prints the review.")]
pub struct Plan {
    #[command(flatten)]
    which: Which,
    #[command(flatten)]
    many: Many,
    /// Generated files that the apply needs, relative to the root; repeat it for more
    #[arg(long, value_name = "GLOB")]
    attach: Vec<String>,
    #[command(flatten)]
    client: ClientOptions,
}

/// Whether a root that reads it may be unable to plan until it is applied.
fn adds_outputs(review: &Review) -> bool {
    review
        .content
        .changes
        .iter()
        .any(|it| it.action == "create" && it.address.starts_with("output."))
}

impl Plan {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let runner = &host::runner()?;
        let arguments = &self.client.arguments();
        if let Some(roots) = self.many.roots(runner, self.which.environment(), arguments)? {
            let combined = self.plan_each(runner, roots, arguments).await?;
            combined.print(output)?;
            return Ok(ExitCode::from(combined.unplanned.iter().any(|it| it.failed) as u8));
        }
        let Self { which, attach, .. } = &self;
        let target = &which.clone().for_root(Path::new("."))?;
        let planning = Planning {
            runner,
            target,
            arguments,
            attach,
            must_match: true,
            changes: &Changes::default(),
        };
        planning.submit().await?.iter().try_for_each(|review| review::print(output, review))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn plan_each(
        &self,
        runner: &Runner,
        mut roots: Roots,
        arguments: &Arguments,
    ) -> anyhow::Result<Combined> {
        let attach = &self.attach;
        let mut combined = Combined { warnings: roots.warnings.clone(), ..Combined::default() };
        for target in &roots.targets.clone() {
            roots.require_not_stopped()?;
            if let Err(error) = roots.begin(target) {
                note(format!("error: {error:#}"));
                let path = target.path.clone();
                let cause = format!("{error:#}");
                combined.unplanned.push(Unplanned { path, failed: true, cause });
                continue;
            }
            let planning = Planning {
                runner,
                target,
                arguments,
                attach,
                must_match: false,
                changes: &roots.changes,
            };
            let error = match planning.submit().await {
                Ok(review) => {
                    combined.plans.extend(review);
                    continue;
                }
                Err(error) => error,
            };
            let growing =
                combined.plans.iter().filter(|it| adds_outputs(it)).map(|it| &it.plan.path);
            let waiting = combined.unplanned.iter().filter(|it| !it.failed).map(|it| &it.path);
            let awaited = growing.chain(waiting).find(|path| target.upstreams.contains(path));
            note(format!("{}: {error:#}", if awaited.is_some() { "deferred" } else { "error" }));
            let cause = awaited.map_or(format!("{error:#}"), |path| format!("it may need outputs that {path} does not have yet, so `apply --all` plans it after that one"));
            combined.unplanned.push(Unplanned {
                path: target.path.clone(),
                failed: awaited.is_none(),
                cause,
            });
        }
        Ok(combined)
    }
}
