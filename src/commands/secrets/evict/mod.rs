mod choose;
mod client;
mod procedure;

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::Args;
use statekeep_api::{ContentQuery, EditState, StatePath, Status};
use statekeep_check::evict::{Edit, removed_block};
use statekeep_formats::plan::Action;
use statekeep_formats::state;
use statekeep_scan::mask::Masker;
use statekeep_scan::{Finding, Scanner};

use self::choose::{Eviction, choose, shown};
use self::client::Client;
use crate::commands::plans::edit;
use crate::commands::scan::{self, Schemas};
use crate::connect;
use crate::locate::Which;
use crate::output::{Output, count, note, one_line};

/// Stop keeping secrets in a state, without touching the real ones; run it in the root's folder
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep secrets evict prod/app
  statekeep secrets evict prod/app --resource random_password.db -- -var-file=prod.tfvars

It edits the code, so commit the result. STATEKEEP_TF names the client [default: terraform, then tofu].")]
pub struct Evict {
    #[command(flatten)]
    which: Which,
    /// Forget this resource [default: all that only make or deliver a secret]
    #[arg(long, value_name = "ADDRESS")]
    resource: Vec<String>,
    /// Where to add the steps for setting the values again
    #[arg(long, value_name = "FILE", default_value = "restore-secrets.md")]
    procedure: PathBuf,
    /// Only show the edit
    #[arg(long)]
    dry_run: bool,
    /// Let applies through again, once a plan in this checkout changes nothing
    #[arg(long, conflicts_with_all = ["resource", "dry_run"])]
    finish: bool,
    #[command(flatten)]
    schemas: Schemas,
    /// Arguments for `plan`
    #[arg(last = true, value_name = "ARGS")]
    plan_arguments: Vec<OsString>,
}

struct Server {
    api: statekeep_api::Client,
    path: StatePath,
}

impl Server {
    async fn state(&self) -> anyhow::Result<String> {
        let query = ContentQuery { path: self.path.clone(), version: None };
        Ok(String::from_utf8(
            self.api.download("states/content", &query).await?.whole().await?.into(),
        )?)
    }

    async fn hold(&self, hold: bool) -> anyhow::Result<Status> {
        Ok(self
            .api
            .post("secrets/eviction", &statekeep_api::Eviction { path: self.path.clone(), hold })
            .await?)
    }
}

impl Evict {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let target = self.which.clone().for_root(Path::new("."))?;
        let server = Server { path: target.path.clone(), api: connect::client().await? };
        let path = &server.path;
        let catalog = self.schemas.catalog()?;
        let text = server.state().await?;
        let scanner = Scanner::new(&catalog);
        let entries = state::entries(&text).with_context(|| format!("cannot read {path}"))?;
        #[expect(clippy::disallowed_methods, reason = "its caller has downloaded the whole state")]
        let masker = Masker::offline(&catalog, &[&entries]);
        let client = Client::find(&target, &self.plan_arguments, &masker)?;
        if self.finish {
            require_only(&client.plan().await?, &BTreeSet::new(), &masker)?;
            return output.result(&server.hold(false).await?, || {
                format!("The plan changes nothing, so {path} takes applies again.")
            });
        }

        let scan = scanner.scan(&entries);
        let eviction = choose(&client, &entries, &scan, &self.resource)?;
        let evicted: Vec<String> = eviction
            .instances
            .iter()
            .map(|entry| masker.name(&entry.address).to_string())
            .collect();
        show(&eviction.edits, &client);
        for address in procedure::sole_holders(&eviction.instances, &entries, &scan) {
            note(format!(
                "warning: the state shows no other copy of the value of {}. If you need it, save it before you purge.",
                one_line(&masker.name(address))
            ));
        }
        let procedure = procedure::write(&eviction.instances, &entries, &masker);
        let done = !evicted.is_empty() && !self.dry_run;
        let mut submitted = None;
        if done {
            output.confirm(&format!(
                "Make this edit, and forget {} in {path}?",
                count(evicted.len(), "instance")
            ))?;
            let procedure = procedure.as_deref();
            submitted = self.evict(&server, &client, &eviction, &masker, procedure).await?;
        }

        let after = server.state().await?;
        let entries = state::entries(&after)?;
        let scan = scanner.scan(&entries);
        let left = scan.places().map(|hit| scan.finding(&entries, hit));
        let done = done && submitted.is_none();
        let remaining: Vec<Finding> =
            left.filter(|finding| done || !evicted.contains(&finding.address)).collect();
        let held = done || submitted.is_some();
        let facts = serde_json::json!({"evicted": evicted, "done": done, "held": held, "plan_id": submitted, "remaining": remaining});
        output.result(&facts, || {
            let outcome = (held && !client.has_removed_blocks, submitted.as_deref());
            self.summary(path, (evicted.len(), procedure.is_some()), outcome, &remaining)
        })
    }

    /// On a protected path, returns the id of the state edit that waits for approval.
    async fn evict(
        &self,
        server: &Server,
        client: &Client<'_>,
        eviction: &Eviction<'_, '_>,
        masker: &Masker<'_>,
        procedure: Option<&str>,
    ) -> anyhow::Result<Option<String>> {
        // An interrupt stops the client, and the edit must then still be undone.
        let mut stop = client.runner.stop_requests()?;
        let originals = eviction
            .edits
            .iter()
            .map(|edit| fs::read(&edit.file))
            .collect::<Result<Vec<_>, _>>()?;
        // Before the edit: without its block and with no `removed` one, an apply destroys a resource.
        let status = server.api.status(&server.path).await?;
        let was_held = status.has_hold(statekeep_api::HoldKind::Evicting);
        let holds = !client.has_removed_blocks && !was_held && !status.protected;
        if holds {
            server.hold(true).await?;
        }
        let checked = self.edit_and_check(client, eviction, masker, procedure).await;
        if let Err(error) = checked.and_then(|()| stop.require_none()) {
            for (edit, original) in eviction.edits.iter().zip(originals) {
                fs::write(&edit.file, original)
                    .with_context(|| format!("cannot put {} back", shown(&edit.file)))?;
            }
            if holds {
                server.hold(false).await?;
            }
            return Err(error.context("the edit was undone, and the state is as it was"));
        }
        let addresses = eviction.instances.iter().map(|entry| entry.instance_address().into());
        let forgotten = match client.has_removed_blocks {
            _ if status.protected => {
                let edit = statekeep_api::Edit::Rm { addresses: addresses.collect() };
                let request = EditState { path: status.path, edit, evicts: true };
                edit::submit(&server.api, &request).await.map(|review| Some(review.plan.id))
            }
            // Only afterwards, since the hold would refuse this apply too.
            true => match client.apply_last_plan().await {
                Ok(()) => server.hold(true).await.map(|_| None),
                Err(error) => Err(error),
            },
            false => client.remove_from_state(addresses).await.map(|()| None),
        };
        forgotten.context("the code is edited, but the state may still hold the resources; run this command again")
    }

    async fn edit_and_check(
        &self,
        client: &Client<'_>,
        eviction: &Eviction<'_, '_>,
        masker: &Masker<'_>,
        procedure: Option<&str>,
    ) -> anyhow::Result<()> {
        for Edit { file, text, .. } in &eviction.edits {
            fs::write(file, text).with_context(|| format!("cannot write {}", shown(file)))?;
        }
        note("Planning, to check that nothing real changes…");
        // With no `removed` block the plan destroys them, which is why that one is never applied.
        let action = if client.has_removed_blocks { Action::Forget } else { Action::Delete };
        let expected = eviction
            .instances
            .iter()
            .map(|entry| (entry.instance_address().into(), action))
            .collect();
        require_only(&client.plan().await?, &expected, masker)?;
        let Some(procedure) = procedure else { return Ok(()) };
        let file = fs::File::options().create(true).append(true).open(&self.procedure);
        file.and_then(|mut file| file.write_all(procedure.as_bytes()))
            .with_context(|| format!("cannot write {}", self.procedure.display()))
    }

    fn summary(
        &self,
        path: &StatePath,
        (instances, has_procedure): (usize, bool),
        (deleted_blocks, submitted): (bool, Option<&str>),
        remaining: &[Finding],
    ) -> String {
        let rehearse = has_procedure.then(|| {
            let file = self.procedure.display();
            format!("- Rehearse {file}, which says how to set the values again.\n")
        });
        let mut parts = vec![match (instances, self.dry_run) {
            (0, _) => {
                format!("{path} has no resource that only carries a secret; nothing was changed.")
            }
            (_, true) => {
                format!("That would forget {}; nothing was changed.", count(instances, "instance"))
            }
            _ => format!(
                "{} {}; nothing outside the state is changed.\n\
                 - An apply of the old code would overwrite the secrets, so applies are then held off. Merge the edit, \
                 and run `statekeep secrets evict {path} --finish`.\n\
                 {}- Old versions still hold the values, until `statekeep secrets purge {path} --retired`.",
                submitted.map_or("Forgot".into(), |id| format!(
                    "Have state edit {id} approved, and run `statekeep apply {id}`. It forgets"
                )),
                count(instances, "instance"),
                rehearse.unwrap_or_default()
            ),
        }];
        if deleted_blocks {
            parts[0] += "\n- Evict in every other state that uses this code before its next apply, which would destroy them.";
        }
        if !remaining.is_empty() {
            parts.push(format!("Still in the state:\n{}", scan::table(remaining)));
        }
        parts.push(
            "`ignore_changes` is no way to keep a value out: it comes back with the next refresh."
                .into(),
        );
        parts.join("\n\n")
    }
}

/// Names the blocks and leaves out their bodies, which may hold a literal secret.
fn show(edits: &[Edit], client: &Client) {
    for edit in edits {
        note(shown(&edit.file));
        for (resource, line) in &edit.resources {
            note(format!(
                "- resource \"{}\" {{ … }}  (line {line})",
                one_line(resource).replace('.', "\" \"")
            ));
            if client.has_removed_blocks {
                note(format!("+ {}", removed_block(resource).replace('\n', "\n+ ")));
            }
        }
    }
}

fn require_only(
    planned: &[(String, Action)],
    expected: &BTreeSet<(String, Action)>,
    masker: &Masker,
) -> anyhow::Result<()> {
    let planned: BTreeSet<_> = planned.iter().cloned().collect();
    let line = |(address, action): &(String, Action), verb| {
        format!("\n  {} {verb} {action}", one_line(&masker.name(address)))
    };
    let extra = planned.difference(expected).map(|change| line(change, "would get:"));
    let problems: String = extra
        .chain(expected.difference(&planned).map(|change| line(change, "would not get:")))
        .collect();
    if !problems.is_empty() {
        bail!(
            "the plan must change nothing real, but:{problems}\nApply or undo those changes first"
        );
    }
    Ok(())
}
