mod remote;
pub mod targets;

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use serde::Serialize;
use statekeep_backends::Settings;
use statekeep_formats::plan::{Plan, looks_like_a_zip};
use statekeep_formats::{state, text};
use statekeep_scan::baseline::Baseline;
use statekeep_scan::{Catalog, Finding, Scanner, sarif};

use self::targets::Target;
use crate::connect::read_text;
use crate::output::{Format, Output, columns, count, note};
use crate::{ERROR, FINDINGS};

/// Find the secrets in states, saved plans and Pulumi exports; needs no server
#[derive(Args)]
#[command(after_help = "Examples:
  statekeep scan .
  statekeep scan s3://acme-state/prod/
  statekeep scan terraform.tfstate --baseline accepted.hcl --format sarif

It never prints a value. It exits 2 on findings, and otherwise 1 if something could not be read.")]
pub struct Scan {
    /// Files, folders, - for stdin, or a backend's URL such as s3://BUCKET/PREFIX
    #[arg(required = true, value_name = "TARGET")]
    targets: Vec<PathBuf>,
    /// A file of `accept` blocks for findings that may stay
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    #[command(flatten)]
    schemas: Schemas,
}

#[derive(Args)]
pub struct Schemas {
    /// Also know the providers in this output of `terraform providers schema -json`
    #[arg(long, value_name = "FILE")]
    schema: Vec<PathBuf>,
}

impl Schemas {
    pub fn catalog(&self) -> anyhow::Result<Catalog> {
        let mut catalog = Catalog::built_in();
        for file in &self.schema {
            catalog
                .add(&read_text(file)?)
                .with_context(|| format!("cannot use {}", file.display()))?;
        }
        Ok(catalog)
    }
}

#[derive(Default, Serialize)]
struct Report {
    findings: Vec<Finding>,
    accepted: Vec<Accepted>,
    unscanned: Vec<Unscanned>,
    files: usize,
}

#[derive(Serialize)]
struct Accepted {
    #[serde(flatten)]
    finding: Finding,
    reason: String,
}

#[derive(Serialize)]
struct Unscanned {
    file: String,
    address: Option<String>,
    cause: String,
}

impl Scan {
    pub async fn execute(self, output: &Output) -> anyhow::Result<ExitCode> {
        let catalog = self.schemas.catalog()?;
        let baseline = match &self.baseline {
            Some(file) => {
                Baseline::parse(&read_text(file)?).with_context(|| file.display().to_string())?
            }
            None => Baseline::default(),
        };
        let scanner = Scanner { use_all_cores: true, ..Scanner::new(&catalog) };
        let mut report = Report::default();
        let mut take = |Target { name, content }| {
            if let Err(cause) = content
                .map_err(Into::into)
                .and_then(|content| report.add(&scanner, &name, &content))
            {
                report.unscanned.push(Unscanned {
                    file: name,
                    address: None,
                    cause: cause.to_string(),
                });
            }
        };
        for target in &self.targets {
            match target.to_str().filter(|text| {
                Settings::is_url(text) || statekeep_backends::moving::is_database_or_service(text)
            }) {
                Some(url) => remote::each(url, &mut take).await,
                None => targets::find(target).for_each(&mut take),
            }
        }
        report.accept(&baseline);

        let problems: Vec<String> = report.unscanned.iter().map(Unscanned::describe).collect();
        problems.iter().for_each(|problem| note(format!("not scanned: {problem}")));
        if output.format == Format::Sarif {
            let accepted =
                report.accepted.iter().map(|accepted| (&accepted.finding, Some(&*accepted.reason)));
            output.json(&sarif::report(
                report.findings.iter().map(|finding| (finding, None)).chain(accepted),
                &problems,
            ))?;
        } else {
            output.result(&report, || report.text())?;
        }
        Ok(ExitCode::from(match (report.findings.is_empty(), problems.is_empty()) {
            (false, _) => FINDINGS,
            (true, false) => ERROR,
            (true, true) => 0,
        }))
    }
}

impl Unscanned {
    fn describe(&self) -> String {
        let address =
            self.address.as_ref().map(|address| format!(" {address}:")).unwrap_or_default();
        format!("{}:{address} {}", self.file, self.cause)
    }
}

impl Report {
    fn add(&mut self, scanner: &Scanner, file: &str, content: &[u8]) -> anyhow::Result<()> {
        let (plan, state);
        let (entries, text) = if looks_like_a_zip(content) {
            plan = Plan::read(content)?;
            (plan.entries()?, "")
        } else {
            state = text::decode(content)?;
            (state::entries(&state)?, &*state)
        };
        let scan = scanner.scan(&entries);
        let newlines: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        for hit in scan.places() {
            let offset = entries[hit.entry]
                .source()
                .and_then(|source| source.as_ptr().addr().checked_sub(text.as_ptr().addr()));
            let line = offset
                .filter(|offset| *offset < text.len())
                .map(|offset| newlines.partition_point(|at| *at < offset) + 1);
            self.findings.push(Finding {
                file: Some(file.into()),
                line,
                ..scan.finding(&entries, hit)
            });
        }
        let unread = scan.unread.into_iter();
        self.unscanned.extend(unread.map(|at| Unscanned {
            file: file.into(),
            address: Some(at.address),
            cause: at.cause,
        }));
        self.files += 1;
        Ok(())
    }

    fn accept(&mut self, baseline: &Baseline) {
        let mut used = HashSet::new();
        for finding in std::mem::take(&mut self.findings) {
            match baseline.accepts(&finding) {
                Some(acceptance) => {
                    used.insert(acceptance.line);
                    self.accepted.push(Accepted { finding, reason: acceptance.reason.clone() });
                }
                None => self.findings.push(finding),
            }
        }
        for idle in baseline.acceptances().filter(|acceptance| !used.contains(&acceptance.line)) {
            note(format!(
                "The baseline's block at line {} accepts nothing that was found.",
                idle.line
            ));
        }
    }

    fn text(&self) -> String {
        let mut text = String::new();
        for findings in self.findings.chunk_by(|a, b| (&a.file, &a.part) == (&b.file, &b.part)) {
            let part =
                findings[0].part.as_ref().map(|part| format!(" ({part})")).unwrap_or_default();
            let file = crate::output::one_line(findings[0].file.as_deref().unwrap_or_default());
            text += &format!("{file}{part}\n{}\n\n", table(findings));
        }
        let remedies: BTreeSet<_> = self.findings.iter().map(|finding| finding.remedy).collect();
        if !remedies.is_empty() {
            text += &columns(
                remedies.into_iter().map(|remedy| [remedy.to_string(), remedy.advice().into()]),
            );
            text += "\n\n";
        }
        text +=
            &format!("{} in {}", count(self.findings.len(), "finding"), count(self.files, "file"));
        for (number, what) in [
            (self.accepted.len(), "accepted by the baseline"),
            (self.unscanned.len(), "not scanned"),
        ] {
            if number > 0 {
                text += &format!("; {number} {what}");
            }
        }
        text + "."
    }
}

pub fn table(findings: &[Finding]) -> String {
    let row = |Finding { address, attribute, rule, confidence, remedy, .. }: &Finding| {
        [
            address.clone(),
            attribute.clone(),
            rule.to_string(),
            confidence.to_string(),
            remedy.to_string(),
        ]
    };
    let heading = ["ADDRESS", "ATTRIBUTE", "RULE", "CONFIDENCE", "REMEDY"].map(String::from);
    columns([heading].into_iter().chain(findings.iter().map(row)))
}
