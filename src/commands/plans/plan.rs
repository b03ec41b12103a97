use std::path::Path;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, bail};
use clap::Args;
use statekeep_api::{Plan as Submitted, Review, SubmitQuery};
use statekeep_check::project::Target;
use statekeep_formats::plan::notes::Notes;

use super::combined::{Combined, Unplanned};
use super::review;
use super::roots::{Many, Roots, affect_unit};
use super::steps::{Arguments, Steps};
use crate::checkout::changes::Changes;
use crate::checkout::{Checkout, tree};
use crate::commands::run::{NEEDS_PLAN, Session, announce, say};
use crate::locate::Which;
use crate::output::{Output, count, note, one_line};

const MOST_NAMED: usize = 10;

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
    arguments: Arguments,
}

/// One root's plan. The root must be the current folder.
pub struct Planning<'a> {
    pub target: &'a Target,
    pub arguments: &'a Arguments,
    /// Beside the project file's.
    pub attach: &'a [String],
    /// The globs are for this root alone, so one that matches nothing is a mistake.
    pub must_match: bool,
    pub changes: &'a Changes,
}

impl Planning<'_> {
    /// `None` if the changes do not touch the root.
    pub async fn submit(&self) -> anyhow::Result<Option<Review>> {
        let (steps, session) = Steps::begin(self.target, self.arguments, None).await?;
        let submit = session.within(async |session, status| {
            let client = session.client();
            let (checkout, unit) = (Checkout::here()?, steps.unit(session).await?);
            if let Some(unit) = &unit
                && !affect_unit(self.changes, self.target, self.arguments, unit)?
            {
                return Ok(None);
            }
            tree::require_watched(self.target)?;
            let mut places = tree::places(self.target);
            places.extend(
                self.arguments
                    .places(&checkout.root)
                    .into_iter()
                    .filter(|file| file.starts_with(&checkout.top)),
            );
            places.extend(unit.iter().flat_map(|unit| unit.places(&checkout)));
            // The plan itself is what lifts that one.
            if let Some(hold) = status.holds.iter().find(|hold| hold.kind != NEEDS_PLAN) {
                bail!("{}", hold.message);
            }
            announce(&client, &status).await;
            let mut notes = Notes { server: Some(client.url().into()), ..Notes::default() };
            notes.given_variables = self.arguments.set_variables();
            if let Some(unit) = &unit {
                notes.inputs_from = unit.inputs_from(session, &steps.terraform).await?;
            }
            steps.init_afresh(session).await?;
            let code = steps.code(session, unit.as_ref()).await?;
            // Only the client knows where a computed source leads.
            let own = checkout.own_places(self.target, &code);
            notes.scripts = checkout.scripts(&code, &own)?;
            places.extend(own);
            let file = self.plan(&steps, session, &checkout, &mut notes).await?;
            if let Some(outside) =
                places.iter().find(|place| checkout.is_git && !place.starts_with(&checkout.top))
            {
                say(format!(
                    "warning: {} is outside the checkout, so `apply` cannot tell if it changes.",
                    outside.display()
                ));
            }
            let attached: Vec<&str> = notes.attachments.iter().map(|it| &*it.name).collect();
            let (tree, largest) = (
                checkout.tree(places, &attached)?,
                notes
                    .attachments
                    .iter()
                    .max_by_key(|it| it.content.len())
                    .map(|it| it.name.clone()),
            );
            if let Some(tree) = &tree {
                notes.commit_pack = checkout.commit_pack(tree)?;
            }
            let file = Notes { tree, ..notes }
                .add_to(file)
                .context("the client's plan is not a zip archive; turn plan encryption off")?;
            let query =
                SubmitQuery { path: status.path, client: steps.terraform.release()?.product };
            let upload = async {
                let Submitted { id, .. } =
                    match (client.upload("plans", &query, file).await, largest) {
                        (Err(error), Some(name)) if error.code() == Some("too_large") => {
                            bail!("the plan is too large with the attachment {name}: {error}")
                        }
                        (submitted, _) => submitted?,
                    };
                Ok(Some(super::review::fetch(&client, id).await?))
            };
            session.wait_for(upload).await
        });
        submit.await
    }

    /// Returns the saved plan, and notes the files that go with it.
    async fn plan(
        &self,
        steps: &Steps,
        session: &mut Session,
        checkout: &Checkout,
        notes: &mut Notes,
    ) -> anyhow::Result<Vec<u8>> {
        let started = SystemTime::now();
        let (file, _) = steps.plan(session).await?;
        notes.attach = [self.attach, &self.target.attach].concat();
        notes.attach.sort();
        notes.attach.dedup();
        let mut left = checkout.written_since(started);
        let globs = [notes.attach.clone(), checkout.archives_in_downloads(&left)].concat();
        notes.attachments =
            checkout.collect(&globs, if self.must_match { self.attach } else { &[] })?;
        checkout.require_data(self.target, &notes.attachments)?;
        left.retain(|name| !notes.attachments.iter().any(|it| it.name == *name));
        if !left.is_empty() {
            let names: String = left
                .iter()
                .take(MOST_NAMED)
                .map(|name| format!("\n  {}", one_line(name)))
                .collect();
            say(format!(
                "warning: planning wrote {} that no attachment covers. If the apply needs one, plan again with --attach.{names}",
                count(left.len(), "file")
            ));
        }
        Ok(file)
    }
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
        if let Some(roots) = self.many.roots(self.which.environment(), &self.arguments)? {
            let combined = self.plan_each(roots).await?;
            combined.print(output)?;
            return Ok(ExitCode::from(combined.unplanned.iter().any(|it| it.failed) as u8));
        }
        let Self { which, attach, arguments, .. } = &self;
        let target = &which.clone().for_root(Path::new("."))?;
        let planning =
            Planning { target, arguments, attach, must_match: true, changes: &Changes::default() };
        planning.submit().await?.iter().try_for_each(|review| review::print(output, review))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn plan_each(&self, mut roots: Roots) -> anyhow::Result<Combined> {
        let Self { attach, arguments, .. } = self;
        let mut combined = Combined { warnings: roots.warnings.clone(), ..Combined::default() };
        for target in &roots.targets.clone() {
            if let Err(error) = roots.enter(target).await? {
                note(format!("error: {error:#}"));
                let (path, cause) = (target.path.clone(), format!("{error:#}"));
                combined.unplanned.push(Unplanned { path, failed: true, cause });
                continue;
            }
            let planning =
                Planning { target, arguments, attach, must_match: false, changes: &roots.changes };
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
