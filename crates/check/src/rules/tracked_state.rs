use std::fs::File;
use std::io::Read;
use std::path::Path;

use statekeep_formats::plan::looks_like_a_zip;

use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "tracked-state",
    severity: Severity::High,
    summary: "Git tracks a state or a saved plan",
    fix: "Remove it from Git and its history, and rotate what `statekeep scan` finds in it",
    check,
};

fn is_plan(file: &Path) -> bool {
    let mut start = [0; 36];
    File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok()
        && looks_like_a_zip(&start)
        && start.ends_with(b"tfplan")
}

fn check(repository: &Repository, found: &mut Found) {
    for file in repository
        .tracked
        .iter()
        .filter(|file| file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0))
    {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        let severity = if repository.is_sample(file) { Severity::Low } else { Severity::High };
        if name.ends_with(".tfstate") || name.contains(".tfstate.") && name.ends_with(".backup") {
            found.graded(
                severity,
                at(file, 1),
                "this state is in Git, with any secret that it holds",
            );
        } else if name.ends_with("tfplan") || is_plan(file) {
            found.graded(
                severity,
                at(file, 1),
                "this saved plan is in Git, with the state inside it",
            );
        }
    }
}
