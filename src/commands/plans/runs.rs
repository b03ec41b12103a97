use clap::Subcommand;
use statekeep_api::{Glob, GlobQuery, IdQuery, Remark, Run, RunPage, RunRecord, Verdict, summary};

use crate::connect;
use crate::output::{Limit, Output, columns, one_line, or_dash, ranges};
use crate::render::text;
use crate::render::text::provenance_rows;

/// See the applies of approved plans
#[derive(Subcommand)]
#[command(after_help = "Example:\n  statekeep runs list")]
pub enum Runs {
    /// List runs, newest first
    #[command(after_help = "Example:\n  statekeep runs list 'prod/**' --limit 10")]
    List {
        /// Only this path, or those that match this glob
        path: Option<Glob>,
        #[command(flatten)]
        limit: Limit,
    },
    /// Show who planned, approved and applied, with what, and how it ended
    #[command(after_help = "Example:\n  statekeep runs show 91be03c57a2d4f68")]
    Show {
        /// The run
        id: String,
    },
}

fn versions(run: &Run) -> String {
    let written: Vec<i64> = (run.base_version + 1..=run.last_version.unwrap_or(0)).collect();
    if written.is_empty() { "none".into() } else { ranges(&written) }
}

fn findings(RunRecord { violations, warnings, pending, .. }: &RunRecord) -> String {
    let section = |(title, remarks): (&str, &Vec<Remark>)| {
        let lines: String = remarks
            .iter()
            .map(|it| one_line(&format!("  {}: {}", it.address, it.message)) + "\n")
            .collect();
        if lines.is_empty() { lines } else { format!("\n{title}:\n{lines}") }
    };
    [("Violations", violations), ("Not done", pending), ("Warnings", warnings)]
        .map(section)
        .concat()
}

/// What `apply` says at its end.
pub fn outcome(record: &RunRecord) -> String {
    let run @ Run { id, path, verdict, .. } = &record.run;
    let plan = &record.plan;
    let advice = match verdict {
        Verdict::Complete => String::new(),
        _ if run.ended_at.is_none() => {
            " It still holds its lock; docs/stuck-lock.md says how to go on.".into()
        }
        Verdict::Violation if run.froze => format!(
            " {path} is frozen until an operator runs `statekeep state accept` or restores a version."
        ),
        Verdict::Violation => " The path is set to report only, so it is not frozen.".into(),
        _ if run.last_version.is_none() => format!(" Plan {} can be approved again.", plan.id),
        _ => " All that it wrote is kept; plan again to finish.".into(),
    };
    format!(
        "Run {id} on {path}: {verdict}. Versions written: {}.{advice}\n{}",
        versions(run),
        findings(record)
    )
}

fn describe(record: &RunRecord) -> String {
    let RunRecord { run, plan, quarantined, .. } = record;
    let lock = if run.lock_id.is_empty() {
        String::new()
    } else {
        format!(", under lock {}", run.lock_id)
    };
    let mut rows = vec![
        ("Run", format!("{} on {}", run.id, run.path)),
        (
            "Verdict",
            format!("{}{}", run.verdict, if run.froze { ", which froze the path" } else { "" }),
        ),
        ("Versions", versions(run)),
        ("Plan", format!("{}: {}", plan.id, summary::counts(&plan.counts))),
    ];
    rows.extend(text::plan_rows(plan));
    rows.push((
        "Separation",
        if plan.separation_verified { "verified" } else { "not verified" }.into(),
    ));
    rows.push((
        "Applied",
        format!("by {} from {} to {}{lock}", run.applier, run.started_at, or_dash(run.ended_at),),
    ));
    rows.extend(provenance_rows(&run.provenance));
    rows.extend(run.exit_code.map(|code| ("Exit code", code.to_string())));
    rows.extend((!quarantined.is_empty()).then(|| ("Quarantined", ranges(quarantined))));
    columns(rows.into_iter().map(|(name, value)| [name.into(), value])) + "\n" + &findings(record)
}

impl Runs {
    pub async fn execute(self, output: &Output) -> anyhow::Result<()> {
        let client = connect::client().await?;
        match self {
            Self::List { path, limit } => {
                let runs = client.list::<RunPage>("runs", &GlobQuery { path }, limit.limit).await?;
                let heading = ["ID", "PATH", "VERDICT", "STARTED", "BY", "PLAN", "VERSIONS"];
                output.list(("runs", &runs), "There are no runs.", heading, |run| {
                    let Run { id, path, verdict, started_at, applier, plan_id, .. } = run.clone();
                    [
                        id,
                        path.to_string(),
                        verdict.to_string(),
                        started_at.to_string(),
                        applier,
                        plan_id,
                        versions(run),
                    ]
                })
            }
            Self::Show { id } => {
                let record: RunRecord = client.get("runs/show", &IdQuery { id }).await?;
                output.result(&record, || describe(&record))
            }
        }
    }
}
