use std::path::PathBuf;

use clap::Subcommand;
use statekeep_api::{
    AcceptState, BreakGlass, Client, ContentQuery, Delete, Glob, PathQuery, Preview, Restore,
    StateFilter, StatePage, StatePath, Status, Undelete, Version, VersionPage, VersionQuery,
};

use super::masked;
use crate::locate::Which;
use crate::output::{self, Limit, Output, columns, count, note, or_dash, size};
use crate::render::text::provenance_rows;
use crate::{connect, preview};

/// List, read, compare, edit, restore and delete states
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep state history prod/network")]
pub enum State {
    /// List the states on which you have a role
    #[command(after_help = "Example:\n  statekeep state list 'prod/**'")]
    List {
        /// Only those that match this glob
        path: Option<Glob>,
        /// List deleted states in place of live ones
        #[arg(long)]
        deleted: bool,
        #[command(flatten)]
        limit: Limit,
    },
    /// List a state's versions, oldest first; --limit keeps the latest
    #[command(after_help = "Example:\n  statekeep state history prod/network --limit 10")]
    History {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        limit: Limit,
    },
    /// Print a version exactly as it was written, secrets and all
    #[command(
        after_help = "Example:\n  statekeep state get prod/network --version 3 --output v3.tfstate"
    )]
    Get {
        #[command(flatten)]
        which: Which,
        /// [default: the current one]
        #[arg(long, value_name = "N")]
        version: Option<i64>,
        /// Write a new file with mode 0600 in place of printing
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Show a state's current version, lock and holds
    #[command(after_help = "Example:\n  statekeep state status prod/network")]
    Status(Which),
    Edit(super::plans::edit::Edit),
    Diff(masked::Diff),
    Search(masked::Search),
    /// Make an earlier version the current one, after listing what that forgets
    #[command(
        after_help = "Example:\n  statekeep state restore prod/network --version 3 --reason 'undo a mistaken state rm'"
    )]
    Restore {
        #[command(flatten)]
        which: Which,
        /// The version to bring back
        #[arg(long, value_name = "N")]
        version: i64,
        /// Why, for the audit log
        #[arg(long, required_unless_present = "dry_run")]
        reason: Option<String>,
        /// Only list what would be forgotten
        #[arg(long)]
        dry_run: bool,
    },
    /// Lift the freeze that a violation caused, taking the state as it stands
    #[command(
        after_help = "Example:\n  statekeep state accept prod/network --reason 'INC-9: checked against the cloud'"
    )]
    Accept {
        #[command(flatten)]
        which: Which,
        /// Why, for the audit log
        #[arg(long)]
        reason: String,
    },
    /// Delete a state; its versions are kept, and undelete brings it back
    #[command(after_help = "Example:\n  statekeep state delete preview/pr-12 --reason 'merged'")]
    Delete {
        /// The state, such as preview/pr-12
        path: StatePath,
        /// Why, for the audit log
        #[arg(long)]
        reason: Option<String>,
        /// Let clients start the path afresh even though the state still tracks resources
        #[arg(long)]
        reuse: bool,
    },
    /// Bring a deleted state back
    #[command(after_help = "Example:\n  statekeep state undelete preview/pr-12")]
    Undelete {
        /// The state, such as preview/pr-12
        path: StatePath,
        /// Why, for the audit log
        #[arg(long)]
        reason: Option<String>,
    },
}

impl State {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = &connect::client().await?;
        match self {
            Self::List { path, deleted, limit } => {
                list(client, output, StateFilter { path, deleted }, limit).await
            }
            Self::History { which, limit } => history(client, output, which.path()?, limit).await,
            Self::Get { which, version, output: file } => {
                let query = ContentQuery { path: which.path()?, version };
                output::save(
                    &client.download("states/content", &query).await?.whole().await?,
                    file.as_deref(),
                )
            }
            Self::Status(which) => {
                let status = client.status(&which.path()?).await?;
                output.result(&status, || describe(&status))
            }
            Self::Edit(edit) => edit.execute(client, output).await,
            Self::Diff(diff) => diff.execute(client, output).await,
            Self::Search(search) => search.execute(client, output).await,
            Self::Restore { which, version, reason, dry_run } => {
                let reason = reason.unwrap_or_default();
                let request = Restore { path: which.path()?, version, reason, if_version: None };
                restore(client, output, request, dry_run).await
            }
            Self::Accept { which, reason } => {
                let before = client.status(&which.path()?).await?;
                let request = AcceptState { path: before.path, reason, if_version: before.version };
                let status: Status = client.post("states/accept", &request).await?;
                let was = if before.frozen { "is no longer" } else { "was not" };
                output.result(&status, || {
                    format!("{} {was} frozen, at version {}.", status.path, or_dash(status.version))
                })
            }
            Self::Delete { path, reason, reuse } => {
                delete(client, output, Delete { path, reason, reuse }).await
            }
            Self::Undelete { path, reason } => {
                let status: Status =
                    client.post("states/undelete", &Undelete { path, reason }).await?;
                output.result(&status, || {
                    format!("{} is live at version {}.", status.path, or_dash(status.version))
                })
            }
        }
    }
}

async fn list(
    client: &Client,
    output: &Output,
    filter: StateFilter,
    limit: Limit,
) -> anyhow::Result<()> {
    let states = client.list::<StatePage>("states", &filter, limit.limit).await?;
    let none = match filter {
        StateFilter { path: None, deleted: false } => {
            "No states yet. `statekeep run PATH -- terraform apply` makes one."
        }
        _ => "No state matches. A glob looks like prod/* or prod/**.",
    };
    let heading = ["PATH", "VERSION", "RESOURCES", "SIZE", "UPDATED", "BY", "DRIFT", ""];
    output.list(("states", &states), none, heading, |state| {
        let deleted = state.deleted_at.map(|time| format!("deleted {time}"));
        [
            state.path.to_string(),
            state.version.to_string(),
            or_dash(state.resources),
            size(state.size),
            state.updated_at.to_string(),
            state.author.clone(),
            state
                .drift
                .zip(state.drift_checked_at)
                .map_or("never checked".into(), |(result, time)| {
                    format!("{result} {} ago", output::age(time))
                }),
            deleted
                .or(state.frozen.then(|| "frozen".into()))
                .or(state.locked.then(|| "locked".into()))
                .unwrap_or_default(),
        ]
    })
}

async fn history(
    client: &Client,
    output: &Output,
    path: StatePath,
    limit: Limit,
) -> anyhow::Result<()> {
    let mut versions =
        client.list::<VersionPage>("states/versions", &PathQuery { path }, limit.limit).await?;
    versions.reverse();
    let heading = ["VERSION", "SERIAL", "RESOURCES", "SIZE", "STORED", "BY", "HOW"];
    output.list(("versions", &versions), "No versions.", heading, |version| {
        [
            version.version.to_string(),
            version.serial.to_string(),
            if version.encrypted { "encrypted".into() } else { or_dash(version.resources) },
            size(version.size),
            version.stored_at.to_string(),
            version.author.clone(),
            how(version),
        ]
    })
}

fn how(version: &Version) -> String {
    let number = or_dash(version.origin_number);
    let operation = version.operation.as_deref();
    let description = match version.origin.as_str() {
        "write" => match operation {
            // What clients declare for `import`, among others.
            Some("OperationTypeInvalid") => "write".into(),
            Some(operation) => operation.trim_start_matches("OperationType").to_lowercase(),
            None => "write with no lock".into(),
        },
        "restore" => format!("restore of version {number}"),
        "quarantine" => format!("quarantined write {number}"),
        other => other.into(),
    };
    let description = if version.provenance.break_glass.is_some() {
        description + " (break-glass)"
    } else {
        description
    };
    let description =
        version.provenance.run_id.as_ref().map_or(description, |run| format!("run {run}"));
    let description =
        if version.purged_at.is_some() { description + " (purged)" } else { description };
    version.reason.as_ref().map_or(description.clone(), |reason| format!("{description}: {reason}"))
}

fn describe(status: &Status) -> String {
    let mut rows = vec![("Path", status.path.to_string())];
    match (&status.head, status.deleted_at) {
        (Some(head), _) => rows.extend([
            (
                "Version",
                format!(
                    "{}, by {} at {} ({})",
                    head.version,
                    head.author,
                    head.stored_at,
                    how(head)
                ),
            ),
            ("Serial", head.serial.to_string()),
            ("Lineage", head.lineage.clone()),
            (
                "Resources",
                if head.encrypted {
                    "unknown: encrypted by OpenTofu".into()
                } else {
                    or_dash(head.resources)
                },
            ),
        ]),
        (None, Some(time)) => rows.push(("Deleted", time.to_string())),
        (None, None) => rows.push(("Version", "none: this path has no state yet".into())),
    }
    rows.extend(status.head.iter().flat_map(|head| provenance_rows(&head.provenance)));
    let lock = status.lock.as_ref().map(|lock| format!("{} {}", lock.id, lock.holding()));
    rows.push(("Lock", lock.unwrap_or_else(|| "free".into())));
    if status.protected {
        rows.push(("Protected", "yes".into()));
    }
    rows.extend(status.last_run.iter().map(|run| {
        (
            "Last run",
            format!("{}, by {} at {}: {}", run.id, run.applier, run.started_at, run.verdict),
        )
    }));
    rows.push((
        "Drift",
        status.drift.as_ref().map_or("never checked".into(), |it| {
            format!(
                "{} at {}: {} changed outside, {} not yet applied",
                it.result, it.checked_at, it.outside, it.unapplied
            )
        }),
    ));
    rows.extend(status.holds.iter().map(|hold| ("Hold", hold.message.clone())));
    rows.extend(status.break_glass.iter().map(
        |BreakGlass { holder, expires_at, reason, .. }| {
            ("Emergency", format!("{holder} may write until {expires_at}: {reason}"))
        },
    ));
    if status.quarantined > 0 {
        let waiting = count(status.quarantined, "refused write");
        rows.push((
            "Quarantine",
            format!("{waiting}; see `statekeep quarantine list {}`", status.path),
        ));
    }
    columns(rows.into_iter().map(|(name, value)| [name.into(), value]))
}

async fn restore(
    client: &Client,
    output: &Output,
    mut request: Restore,
    dry_run: bool,
) -> anyhow::Result<()> {
    let path = request.path.clone();
    let version = request.version;
    let query = VersionQuery { path: path.clone(), version };
    let preview: Preview = client.get("states/restore/preview", &query).await?;
    preview::show(&preview);
    if dry_run {
        return output.result(&preview, String::new);
    }
    output.confirm(&format!("Restore {path} to version {version}?"))?;
    request.if_version = Some(preview.current_version);
    let saved = client.post("states/restore", &request).await?;
    preview::report(output, &saved, &preview, &format!("Version {version}"))
}

async fn delete(client: &Client, output: &Output, request: Delete) -> anyhow::Result<()> {
    let path = &request.path;
    let before = client.status(path).await?;
    match before.head.as_ref().map(|head| head.resources) {
        None | Some(Some(0)) => {}
        Some(Some(resources)) => note(format!(
            "{path} still tracks {}, which will go on existing.",
            count(resources, "resource")
        )),
        Some(None) => note(format!("{path} may still track resources; the server cannot read it.")),
    }
    if before.head.is_some() || before.deleted_at.is_some() {
        output.confirm(&format!("Delete {path}?"))?;
    }
    let after: Status = client.post("states/delete", &request).await?;
    let clients = match after.holds.is_empty() {
        true => "Clients now find the path empty",
        false => {
            "Clients are refused there, so that none creates its resources again (--reuse lifts that)"
        }
    };
    output.result(&after, || {
        format!("Deleted {path}. {clients}. `statekeep state undelete {path}` brings it back.")
    })
}
