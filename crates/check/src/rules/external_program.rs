use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "external-program",
    severity: Severity::Medium,
    summary: "An external data source runs a program",
    fix: "Use a data source of a provider, or pass the value as a variable",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    let scoped = repository
        .blocks("check")
        .flat_map(|(file, check)| check.blocks().iter().map(move |block| (file, block)));
    for (file, block) in repository.blocks("data").chain(scoped) {
        if block.labels.first().is_some_and(|kind| kind == "external") {
            found.at(
                at(file, block.line),
                format!(
                    "data.{} runs a program while planning, before any review",
                    block.labels.join(".")
                ),
            );
        }
    }
}
