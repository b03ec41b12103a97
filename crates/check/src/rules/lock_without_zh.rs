use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "lock-without-zh",
    severity: Severity::Medium,
    summary: "A lock entry has no zh: hashes",
    fix: "Run `providers lock` against the registry, with a -platform for each that you use",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        for (source, place, _) in
            root.locked().filter(|(.., it)| !it.hashes.iter().any(|hash| hash.starts_with("zh:")))
        {
            found.in_root(
                root,
                place,
                format!("{source} has no zh: hash, so nothing ties it to a signed release"),
            );
        }
    }
}
