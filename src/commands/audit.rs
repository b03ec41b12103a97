use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Subcommand};
use encoding_rs_io::DecodeReaderBytesBuilder;
use statekeep_api::chain::{Report, Verifier};
use statekeep_api::{AuditKey, Event, EventFilter, EventPage, Glob, Time};
use statekeep_api::{ColumnCheck, ColumnPage};
use statekeep_seal::PublicKey;

use crate::output::{self, Limit, Output, count, note, or_dash};
use crate::{FINDINGS, connect};

/// Far above any line that a server writes; a longer one is read in pieces, and fails.
const MAX_LINE: u64 = 16 << 20;

/// Search, export and verify the audit log
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep audit list --path prod/network")]
pub enum Audit {
    /// List events, oldest first; --limit keeps the latest
    #[command(
        after_help = "Example:\n  statekeep audit list --path 'prod/**' --action state.read --since 7d"
    )]
    List(Search),
    /// Print the whole log as JSON Lines, ending with a fresh signed checkpoint
    #[command(after_help = "Example:\n  statekeep audit export > audit.jsonl")]
    Export,
    /// Check that no event was edited, dropped or reordered
    #[command(after_help = "Examples:
  statekeep audit verify
  statekeep audit verify audit.jsonl --public-key audit.pub
  statekeep audit verify --checkpoint shipped.jsonl --public-key audit.pub")]
    Verify {
        /// An export, or - for stdin [default: the server's log]
        file: Option<PathBuf>,
        /// The key, or a file that holds it; with FILE, no server is needed [default: ask the server]
        #[arg(long, value_name = "KEY")]
        public_key: Option<String>,
        /// A shipped log or an earlier export, or a folder of them, whose checkpoints must still hold
        #[arg(long, value_name = "PATH")]
        checkpoint: Option<PathBuf>,
    },
    /// Print the key that verifies exports; keep a copy away from the server
    #[command(after_help = "Example:\n  statekeep audit public-key > audit.pub")]
    PublicKey,
}

#[derive(Args)]
pub struct Search {
    /// A path, or a glob
    #[arg(long)]
    path: Option<Glob>,
    /// A token's name, or a principal
    #[arg(long)]
    actor: Option<String>,
    /// An action (state.write), a group (lock) or a verb (read)
    #[arg(long)]
    action: Option<String>,
    /// How it ended
    #[arg(long, value_parser = ["ok", "denied", "refused", "failed"])]
    outcome: Option<String>,
    /// From this time: 2026-03-01T09:30:00Z, 2026-03-01, or 2h for two hours ago
    #[arg(long, value_name = "TIME")]
    since: Option<Time>,
    /// Before this time
    #[arg(long, value_name = "TIME")]
    until: Option<Time>,
    #[command(flatten)]
    limit: Limit,
}

impl Audit {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        match self {
            Self::List(search) => list(output, search).await?,
            Self::Export => each_piece(|piece| Ok(output::raw(piece)?)).await?,
            Self::Verify { file, public_key, checkpoint } => {
                return verify(output, file, public_key, checkpoint).await;
            }
            Self::PublicKey => {
                let key = servers_key().await?;
                output.result(&key, || key.public_key.clone())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub async fn misfiled() -> anyhow::Result<Vec<ColumnCheck>> {
    const MOST: usize = 1000;
    Ok(connect::client().await?.list::<ColumnPage>("audit/misfiled", &(), Some(MOST)).await?)
}

async fn servers_key() -> anyhow::Result<AuditKey> {
    Ok(connect::client().await?.get("audit/public-key", &()).await?)
}

/// The key given, or the file that holds it, or else the server's own.
pub async fn trusted_key(given_key: Option<String>) -> anyhow::Result<PublicKey> {
    Ok(match given_key {
        Some(key) if Path::new(&key).is_file() => connect::read_text(key.as_ref())?.parse()?,
        Some(key) => key.parse().context("--public-key is neither a file nor a key")?,
        None => {
            let key =
                servers_key().await.context("with no --public-key, the server must supply it")?;
            note(format!("Using the server's own key, {}", key.public_key));
            key.public_key.parse()?
        }
    })
}

async fn each_piece(mut take: impl FnMut(&[u8]) -> anyhow::Result<()>) -> anyhow::Result<()> {
    let client = connect::client().await?;
    let mut export = client.download("audit/export", &()).await?;
    while let Some(piece) = export.next().await? {
        take(&piece)?;
    }
    Ok(())
}

async fn list(output: &Output, search: Search) -> anyhow::Result<()> {
    let Search { path, actor, action, outcome, since, until, limit } = search;
    let filter = EventFilter { path, actor, action, outcome, since, until };
    let mut events =
        connect::client().await?.list::<EventPage>("audit/events", &filter, limit.limit).await?;
    events.reverse();
    let heading = ["SEQ", "TIME", "ACTOR", "FROM", "ACTION", "OUTCOME", "PATH", "VERSION", "NOTE"];
    output.list(("events", &events), "No event matches.", heading, |event: &Event| {
        let mark = if event.details.contains_key("break_glass") { " (break-glass)" } else { "" };
        let telling = ["message", "reason", "name", "operation"]
            .iter()
            .find_map(|key| event.details.get(*key)?.as_str());
        [
            event.seq.to_string(),
            event.time.to_string(),
            event.actor.clone() + mark,
            or_dash(event.source.as_ref()),
            event.action.clone(),
            event.outcome.clone(),
            or_dash(event.path.as_ref()),
            or_dash(event.version),
            output::first_sentence(telling.unwrap_or_default()),
        ]
    })
}

async fn verify(
    output: &Output,
    file: Option<PathBuf>,
    given_key: Option<String>,
    kept: Option<PathBuf>,
) -> anyhow::Result<ExitCode> {
    let mut verifier = Verifier::new(trusted_key(given_key).await?);
    if let Some(kept) = kept {
        let mut found = false;
        each_shipped_line(&kept, |line| found |= verifier.expect(line))?;
        anyhow::ensure!(
            found,
            "{} holds no checkpoint; name what an `audit_sink` or `audit export` wrote",
            kept.display()
        );
    }
    let take = &mut |line: &str| verifier.line(line);
    match file {
        Some(file) if file == Path::new("-") => feed_saved(take, io::stdin())?,
        Some(file) => File::open(&file)
            .and_then(|opened| feed_saved(take, opened))
            .with_context(|| format!("cannot read {}", file.display()))?,
        None => {
            feed_live(take).await?;
            misfiled().await?.into_iter().for_each(|found| verifier.misfiled(found));
        }
    }
    let report = verifier.finish();
    output.result(&report, || summary(&report))?;
    Ok(ExitCode::from(if report.ok { 0 } else { FINDINGS }))
}

/// Reads a file, or every file in a folder and below it.
pub fn each_shipped_line(place: &Path, mut take: impl FnMut(&str)) -> anyhow::Result<()> {
    for entry in walkdir::WalkDir::new(place).follow_links(true) {
        let file = entry.with_context(|| format!("cannot read {}", place.display()))?.into_path();
        if !file.is_dir() {
            let read = File::open(&file).and_then(|opened| feed_saved(&mut take, opened));
            read.with_context(|| format!("cannot read {}", file.display()))?;
        }
    }
    Ok(())
}

fn feed_saved(take: &mut impl FnMut(&str), export: impl Read) -> io::Result<()> {
    feed(take, BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(export)))
}

fn feed(take: &mut impl FnMut(&str), mut lines: impl BufRead) -> io::Result<()> {
    let mut line = Vec::new();
    while lines.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? > 0 {
        take(&String::from_utf8_lossy(&line));
        line.clear();
    }
    Ok(())
}

async fn feed_live(take: &mut impl FnMut(&str)) -> anyhow::Result<()> {
    let mut pending = Vec::new();
    each_piece(|piece| {
        pending.extend_from_slice(piece);
        let whole_lines = pending.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        Ok(feed(take, pending.drain(..whole_lines).as_slice())?)
    })
    .await?;
    Ok(feed(take, &pending[..])?)
}

fn summary(report: &Report) -> String {
    let scope = format!(
        "{} and {}",
        count(report.events, "event"),
        count(report.checkpoints, "checkpoint")
    );
    if report.ok {
        let kept = match report.kept_checkpoints {
            0 => String::new(),
            kept => format!(" It agrees with {}.", count(kept, "kept checkpoint")),
        };
        return format!(
            "The audit log is whole up to {}: {scope}.{kept}",
            or_dash(report.exported_at)
        );
    }
    let problems: String =
        report.problems.iter().map(|problem| format!("{}\n", problem.message)).collect();
    let total = count(report.problems.len() as u64 + report.problems_omitted, "problem");
    format!("{problems}The audit log does not verify: {total} in {scope}.")
}
