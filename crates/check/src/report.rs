//! Running the rules, and what they find.

use std::collections::BTreeSet;

use rayon::prelude::*;
use serde::Serialize;

use crate::rules;
use crate::rules::Rule;
use crate::rules::found::Found;
pub use crate::rules::found::Severity;
use crate::source::ignore::ignore_comment;
use crate::source::{Place, Repository};

/// It never quotes a value that may be secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    pub file: String,
    pub line: usize,
    pub rule: &'static str,
    pub severity: Severity,
    pub message: String,
    pub fix: &'static str,
    /// Why it is ignored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Unknown {
    pub file: String,
    pub line: usize,
    pub cause: String,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub ignored: Vec<Finding>,
    /// What could not be checked.
    pub unknown: Vec<Unknown>,
    pub files: usize,
    pub roots: usize,
}

/// The reason in a comment on the line or in the comments right above it, or else in the project file.
fn excuse(repository: &Repository, rule: &str, Place { file, line }: &Place) -> Option<String> {
    let lines: Vec<&str> = repository
        .annotated
        .get(file)
        .map_or(Vec::new(), |text| text.lines().take(*line).collect());
    let above = lines
        .iter()
        .rev()
        .enumerate()
        .take_while(|(up, it)| *up == 0 || it.trim_start().starts_with(['#', '/']));
    let commented = above
        .filter_map(|(_, line)| ignore_comment(line))
        .find(|(name, reason)| *name == rule && !reason.is_empty());
    let listed = || {
        let project = repository.project.as_ref()?;
        project.settings.excuse(rule, file.strip_prefix(project.file.parent()?).ok()?)
    };
    commented.map(|(_, reason)| reason).or_else(listed).map(String::from)
}

/// `name` gives a file as the user would write it.
pub fn check(repository: &Repository, name: impl Fn(&std::path::Path) -> String + Sync) -> Report {
    let apply = |rule: &&Rule| {
        let mut found = Found { usual: rule.severity, all: BTreeSet::new() };
        (rule.check)(repository, &mut found);
        // A module that two roots share is reported once, at the higher severity.
        let mut all: Vec<_> = found.all.into_iter().rev().collect();
        all.sort_by(|a, b| (&a.0, &a.2).cmp(&(&b.0, &b.2)));
        all.dedup_by(|a, b| (&a.0, &a.2) == (&b.0, &b.2));
        let describe = |(place, severity, message): (Place, _, _)| Finding {
            reason: excuse(repository, rule.id, &place),
            file: name(&place.file),
            line: place.line,
            rule: rule.id,
            fix: rule.fix,
            severity,
            message,
        };
        all.into_iter().map(describe).collect::<Vec<_>>()
    };
    let mut all: Vec<Finding> = rules::ALL.par_iter().flat_map(apply).collect();
    all.sort();
    let (ignored, findings) = all.into_iter().partition(|finding| finding.reason.is_some());
    let partial = repository
        .roots
        .iter()
        .filter(|root| !root.is_listed)
        .filter_map(|root| root.backend.as_ref())
        .filter(|it| it.is_partial());
    let unknown = partial.map(|backend| Unknown {
        file: name(&backend.file),
        line: backend.line,
        cause: format!(
            "the {} backend's configuration is partial; pass the rest with --backend-config",
            backend.kind
        ),
    });
    Report {
        findings,
        ignored,
        unknown: unknown.collect(),
        files: repository.files,
        roots: repository.roots.len(),
    }
}
