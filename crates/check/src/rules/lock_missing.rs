use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "lock-missing",
    severity: Severity::Medium,
    summary: "A root has no lock file",
    fix: "Run `init`, and commit .terraform.lock.hcl",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in repository
        .roots
        .iter()
        .filter(|root| !root.providers.is_empty() && !root.lock_file().exists())
    {
        found.in_root(
            root,
            root.anchor.clone(),
            "this root has no lock file, so each `init` may choose other providers",
        );
    }
}
