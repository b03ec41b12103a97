use std::collections::HashMap;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Args;
use statekeep_api::{GlobQuery, Secret, SecretsPage, StatePath};
use statekeep_backends::moving::{self, Found, Source};
use statekeep_runner::session::BACKEND_BLOCK;

use super::history::History;
use super::{Move, Moved, Options, table, tell};
use crate::commands::scan::targets::{SNIFFED_BYTES, starts_like_one};
use crate::commands::secrets::warn_unscanned;
use crate::output::{Output, count, note};
use crate::{FINDINGS, connect};

const TRAP: &str = "On the http backend `terraform.workspace` is always \"default\", so a plan would replace whatever is \
                    named after it. Replace that expression before you switch";

/// Bring states in from another backend, with every version that it keeps
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep import s3://acme-state/prod/ prod --dry-run
  statekeep import s3://acme-state/app.tfstate prod/app --backend-config dynamodb_table=locks
  statekeep import hcp://acme acme
  statekeep import terraform.tfstate dev/app

Run it again to resume, or to catch up. It exits 2 if something was left behind.")]
pub struct Import {
    /// A file or folder; s3://BUCKET/KEY, azurerm://ACCOUNT/CONTAINER/KEY or gs://BUCKET/PREFIX; postgres://…;
    /// hcp://ORGANIZATION[/WORKSPACE]; or an http backend's address. A prefix moves many
    source: String,
    /// The state's path, or what the paths of many begin with
    #[arg(value_parser = |text: &str| text.trim_end_matches('/').parse::<StatePath>())]
    path: StatePath,
    /// Why, for the audit log [default: names the source]
    #[arg(long)]
    reason: Option<String>,
    /// Do not wait for the list of secrets; `secrets list` gives it later
    #[arg(long)]
    no_secrets: bool,
    #[command(flatten)]
    options: Options,
}

fn path_of(base: &StatePath, state: &Found) -> Result<StatePath, String> {
    let workspace = state.workspace.as_deref().filter(|_| !state.is_named).unwrap_or_default();
    let parts = [base.as_str(), &state.stem, workspace].into_iter().filter(|part| !part.is_empty());
    let path = parts.collect::<Vec<_>>().join("/");
    path.parse().map_err(|cause| format!("{path} is {cause}, and import this state alone to it"))
}

/// Returns the names of those that are left out.
async fn keep_states(source: &dyn Source, all: &mut Vec<Found>) -> Vec<String> {
    let mut others = Vec::new();
    for state in std::mem::take(all) {
        let latest = state
            .revisions
            .iter()
            .rfind(|revision| !revision.is_deletion)
            .filter(|_| state.is_doubtful);
        let start = match latest {
            Some(revision) => {
                source.read(&state, revision, Some(SNIFFED_BYTES)).await.ok().flatten()
            }
            None => None,
        };
        match start.is_some_and(|start| start.starts_with(b"PK") || !starts_like_one(&start)) {
            true => others.push(state.name),
            false => all.push(state),
        }
    }
    others
}

impl Import {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let client = connect::long_timeout_client().await?;
        let source = moving::source(&self.source, self.options.settings(&self.source)?).await?;
        let mut states = source.states().await?;
        let ignored = keep_states(&*source, &mut states).await;
        ignored.iter().for_each(|name| {
            note(format!("not a state, and left where it is: {}", crate::output::one_line(name)))
        });
        ensure!(!states.is_empty(), "there is no state at the source; check its name or prefix");

        let paths: Vec<_> = states.iter().map(|state| path_of(&self.path, state)).collect();
        let mut claims = HashMap::<&StatePath, usize>::new();
        paths.iter().flatten().for_each(|path| *claims.entry(path).or_default() += 1);
        let run = Move::begin(
            client,
            self.options,
            states.iter().map(|state| state.revisions.len()).sum(),
        )?;
        let one = async |(state, path): (&Found, &Result<StatePath, String>)| {
            let mut moved = Moved::new(state, path.clone().ok());
            match path {
                Err(cause) => moved.fail(cause),
                Ok(path) if claims[path] > 1 => moved.fail(format!(
                    "another state would go to {path} too; import each alone, to a path of its own"
                )),
                Ok(path) => {
                    let history = History {
                        run: &run,
                        source: &*source,
                        state,
                        path,
                        reason: self.reason.as_deref(),
                    };
                    if let Err(error) = history.import(&mut moved).await {
                        moved.fail(error);
                    }
                }
            }
            if let Some(workspace) = &state.workspace {
                moved.warn(format!("it is the workspace {workspace}. {TRAP}"));
            }
            moved
        };
        let all = run.each(states.iter().zip(&paths), one).await;
        let is_whole = tell(&all);
        let dry_run = run.options.dry_run;

        let has_arrived = |moved: &Moved| !dry_run && (moved.usable || moved.versions > 0);
        let mut secrets = None;
        if !self.no_secrets && all.iter().any(has_arrived) && run.require_going().is_ok() {
            note("Scanning what has arrived…");
            let arrived: Vec<_> = all
                .iter()
                .filter(|moved| has_arrived(moved))
                .flat_map(|moved| &moved.path)
                .collect();
            secrets = Some(secrets_in(&run, &arrived).await?);
        }
        let done = states
            .iter()
            .zip(&all)
            .filter(|(_, moved)| has_arrived(moved) && moved.problems.is_empty());
        let done: Vec<_> = done.map(|(state, _)| state).collect();
        let retirement = if done.is_empty() { Vec::new() } else { source.retirement(&done) };
        let report = serde_json::json!({
            "ok": is_whole, "dry_run": dry_run, "states": all, "ignored": ignored,
            "backend": BACKEND_BLOCK, "secrets": secrets, "retire": retirement,
        });
        output.result(&report, || {
            describe(&all, dry_run, secrets.as_deref(), &retirement, &self.source)
        })?;
        let has_any = all.iter().any(|moved| moved.problems.is_empty() || moved.versions > 0);
        Ok(ExitCode::from(if is_whole {
            0
        } else if has_any {
            FINDINGS
        } else {
            1
        }))
    }
}

async fn secrets_in(run: &Move, paths: &[&StatePath]) -> anyhow::Result<Vec<Secret>> {
    let mut secrets = Vec::new();
    for path in paths {
        for state in run
            .client
            .list::<SecretsPage>("secrets", &GlobQuery { path: Some((*path).into()) }, None)
            .await?
        {
            warn_unscanned(&state.unscanned);
            secrets.extend(state.secrets);
        }
    }
    Ok(secrets)
}

fn describe(
    all: &[Moved],
    dry_run: bool,
    secrets: Option<&[Secret]>,
    retirement: &[String],
    source: &str,
) -> String {
    let versions = all.iter().map(|moved| moved.versions).sum::<usize>();
    let left = all.iter().filter(|moved| !moved.problems.is_empty()).count();
    let is_local = !source.contains("://");
    let mut lines = vec![table(all, "SOURCE", dry_run), String::new()];
    lines.push(match dry_run {
        true => format!(
            "Nothing was changed. An import would take up to {}.",
            count(versions, "version")
        ),
        false => format!("Imported {}, and read each back.", count(versions, "version")),
    });
    if left > 0 {
        lines.push(format!("The move is partial: see above for {}.", count(left, "state")));
    }
    if let Some(path) =
        all.iter().find(|moved| moved.usable && !dry_run).and_then(|moved| moved.path.as_ref())
    {
        lines.push(format!(
            "\nReplace each root's backend block with this one:\n\n{BACKEND_BLOCK}\n"
        ));
        if is_local {
            lines.push("Move the state files out of its folder, or `init` would copy them over what has arrived.".into());
        }
        lines.push("Then, with its own path, see that nothing would change:\n".into());
        lines.extend(
            ["init -reconfigure", "plan"]
                .map(|step| format!("  statekeep run {path} -- terraform {step}")),
        );
    }
    match secrets {
        Some([]) => lines.push("\nNo secret was found in what has arrived.".into()),
        Some(secrets) => {
            lines.push(format!(
                "\nThe source still holds {}, which whoever could read it may have:\n",
                count(secrets.len(), "secret")
            ));
            lines.push(crate::commands::secrets::table(secrets));
        }
        None => {}
    }
    if !retirement.is_empty() {
        lines.push(match is_local {
            true => "\nDelete the files once the plan is clean. If a pipeline may still look for them where they are, these\ncommands destroy their history and close them, so that it stops:\n",
            false => "\nOnce every root has switched, run this import once more. These commands then destroy the source's\nhistory, and close it so that a forgotten pipeline stops:\n",
        }.into());
        lines.extend(retirement.iter().map(|line| format!("  {line}")));
        // A query may be a SAS token, and what comes before an `@` a password.
        let shown = if source.contains(['?', '@']) {
            "SOURCE".into()
        } else {
            shlex::try_quote(source).unwrap_or_default()
        };
        lines.push(format!("\nConfirm it with `statekeep scan {shown}`."));
    }
    lines.join("\n")
}
