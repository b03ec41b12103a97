use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "init-writable-lock",
    severity: Severity::Medium,
    summary: "A pipeline lets init change the lock file",
    fix: "Add -lockfile=readonly",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for pipeline in &repository.pipelines {
        let is_set_for_all = pipeline
            .text
            .lines()
            .any(|line| line.contains("TF_CLI_ARGS") && line.contains("-lockfile=readonly"));
        for init in pipeline.commands().filter(|it| {
            it.is_client("init") && it.flag("lockfile") != Some("readonly") && !is_set_for_all
        }) {
            // Such a job usually only validates.
            let severity = if init.flag("backend") == Some("false") {
                Severity::Low
            } else {
                Severity::Medium
            };
            found.graded(
                severity,
                pipeline.at(init.line),
                "`init` may install a provider that the lock file does not have",
            );
        }
    }
}
