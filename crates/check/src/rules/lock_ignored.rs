use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "lock-ignored",
    severity: Severity::Medium,
    summary: "Git ignores a lock file",
    fix: "Take .terraform.lock.hcl out of .gitignore, and commit it",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in
        repository.roots.iter().filter(|root| root.is_lock_ignored && !root.providers.is_empty())
    {
        found.in_root(
            root,
            root.anchor.clone(),
            "Git ignores this root's lock file, so no other checkout has it",
        );
    }
}
