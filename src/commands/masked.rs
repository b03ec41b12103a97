//! `state diff` and `state search`.

use clap::{ArgGroup, Args};
use statekeep_api::{Change, Client, DiffQuery, Glob, SearchPage, SearchQuery};

use super::secrets::warn_unscanned;
use crate::locate::Which;
use crate::output::{Limit, Output, columns, count, note, one_line, or_dash};

/// Show what differs between two versions, with secrets masked
#[derive(Args)]
#[command(after_help = "Example:\n  statekeep state diff prod/network --from 3 --to 5")]
pub struct Diff {
    #[command(flatten)]
    which: Which,
    /// [default: the version before --to]
    #[arg(long, value_name = "N")]
    from: Option<i64>,
    /// [default: the latest version]
    #[arg(long, value_name = "N")]
    to: Option<i64>,
}

/// Find resources in all current states; a secret never matches
#[derive(Args)]
#[command(
    after_help = "Examples:\n  statekeep state search i-0abc123\n  statekeep state search --type aws_iam_access_key --path 'prod/**'",
    group = ArgGroup::new("condition").required(true).multiple(true)
)]
pub struct Search {
    /// Part of an address or id
    #[arg(group = "condition")]
    text: Option<String>,
    /// A resource type
    #[arg(long = "type", group = "condition", value_name = "TYPE")]
    resource_type: Option<String>,
    /// Part of an address
    #[arg(long, group = "condition")]
    address: Option<String>,
    /// Part of an id
    #[arg(long, group = "condition")]
    id: Option<String>,
    /// Only states that match this glob
    #[arg(long)]
    path: Option<Glob>,
    #[command(flatten)]
    limit: Limit,
}

impl Diff {
    pub async fn execute(self, client: &Client, output: &Output) -> anyhow::Result<()> {
        let query = DiffQuery { path: self.which.path()?, from: self.from, to: self.to };
        let diff: statekeep_api::Diff = client.get("states/diff", &query).await?;
        output.result(&diff, || {
            let changes: String = diff.changes.iter().map(describe).collect();
            format!(
                "{changes}{} from version {} to {}.",
                count(diff.changes.len(), "change"),
                diff.from,
                diff.to
            )
        })
    }
}

/// What came or went takes one line; its attributes are in the JSON.
fn describe(Change { address, action, attributes }: &Change) -> String {
    let (sign, shown) = match action.as_str() {
        "added" => ('+', &[][..]),
        "removed" => ('-', &[][..]),
        _ => ('~', &attributes[..]),
    };
    let lines = shown.iter().map(|it| {
        format!(
            "    {}: {} -> {}",
            it.path,
            or_dash(it.before.as_ref()),
            or_dash(it.after.as_ref())
        )
    });
    [format!("{sign} {address}")]
        .into_iter()
        .chain(lines)
        .map(|line| one_line(&line) + "\n")
        .collect()
}

impl Search {
    pub async fn execute(self, client: &Client, output: &Output) -> anyhow::Result<()> {
        let Self { text, resource_type, address, id, path, limit } = self;
        let states = client
            .list::<SearchPage>(
                "states/search",
                &SearchQuery { path, text, resource_type, address, id },
                None,
            )
            .await?;
        let unscanned: Vec<_> = states.iter().filter_map(|state| state.unscanned.clone()).collect();
        let matches: Vec<_> = states
            .iter()
            .flat_map(|state| &state.matches)
            .take(limit.limit.unwrap_or(usize::MAX))
            .collect();
        warn_unscanned(&unscanned);
        output.result(&serde_json::json!({"matches": matches, "unscanned": unscanned}), || {
            if matches.is_empty() {
                note("No resource matches.");
                return String::new();
            }
            let rows = matches.iter().map(|found| {
                [found.path.to_string(), found.address.to_string(), or_dash(found.id.as_ref())]
            });
            columns([["PATH", "ADDRESS", "ID"].map(String::from)].into_iter().chain(rows))
        })
    }
}
