use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "debug-log",
    severity: Severity::Medium,
    summary: "TF_LOG is left on",
    fix: "Remove it, or set it only for a run that asks for it",
    check,
};

const VERBOSE: [&str; 6] = ["trace", "debug", "info", "json", "true", "1"];

fn check(repository: &Repository, found: &mut Found) {
    for pipeline in &repository.pipelines {
        for (line, name, value) in
            pipeline.settings(|name| ["TF_LOG", "TF_LOG_CORE", "TF_LOG_PROVIDER"].contains(&name))
        {
            if VERBOSE.iter().any(|level| value.trim_matches('\'').eq_ignore_ascii_case(level)) {
                found.at(
                    pipeline.at(line),
                    format!("{name} makes the client log requests, with the secrets in them"),
                );
            }
        }
    }
}
