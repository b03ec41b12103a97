//! Planning one root, and submitting the plan with what its apply will be compared with.

use std::time::SystemTime;

use anyhow::{Context, bail};
use statekeep_api::words::{count, one_line};
use statekeep_api::{Code, HoldKind, Plan as Submitted, Review, SubmitQuery};
use statekeep_check::project::Target;
use statekeep_formats::plan::notes::Notes;

use crate::checkout::changes::Changes;
use crate::checkout::tree;
use crate::host::Runner;
use crate::roots::affect_unit;
use crate::run::announce;
use crate::session::Session;
use crate::steps::{Arguments, Steps};

const MOST_NAMED: usize = 10;

pub struct Planning<'a> {
    pub runner: &'a Runner,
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
        let (steps, session) = Steps::begin(self.runner, self.target, self.arguments, None).await?;
        let submit = session.scoped_with_status(async |session, status| {
            let client = session.client();
            let checkout = &steps.checkout;
            let unit = steps.unit(session).await?;
            if let Some(unit) = &unit
                && !affect_unit(self.changes, &steps, unit)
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
            places.extend(unit.iter().flat_map(|unit| unit.places(checkout)));
            // The plan itself is what lifts that one.
            if let Some(hold) = status.holds.iter().find(|hold| hold.kind != HoldKind::NeedsPlan) {
                bail!("{}", hold.message);
            }
            announce(self.runner, &client, &status).await;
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
            let file = self.plan(&steps, session, &mut notes).await?;
            if let Some(outside) =
                places.iter().find(|place| checkout.is_git && !place.starts_with(&checkout.top))
            {
                self.runner.say(format!(
                    "warning: {} is outside the checkout, so `apply` cannot tell if it changes.",
                    outside.display()
                ));
            }
            let attached: Vec<&str> = notes.attachments.iter().map(|it| &*it.name).collect();
            let tree = checkout.tree(places, &attached)?;
            let largest = notes
                .attachments
                .iter()
                .max_by_key(|it| it.content.len())
                .map(|it| it.name.clone());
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
                        (Err(error), Some(name)) if error.code() == Some(Code::TooLarge) => {
                            bail!("the plan is too large with the attachment {name}: {error}")
                        }
                        (submitted, _) => submitted?,
                    };
                Ok(Some(client.review(id).await?))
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
        notes: &mut Notes,
    ) -> anyhow::Result<Vec<u8>> {
        let checkout = &steps.checkout;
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
            self.runner.say(format!(
                "warning: planning wrote {} that no attachment covers. If the apply needs one, plan again with --attach.{names}",
                count(left.len(), "file")
            ));
        }
        Ok(file)
    }
}
