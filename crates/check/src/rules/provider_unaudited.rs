use std::collections::BTreeSet;

use super::Rule;
use super::found::{Found, Severity};
use crate::register::AuditStatus;
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "provider-unaudited",
    severity: Severity::High,
    summary: "A third-party provider has no valid audit",
    fix: "Run `statekeep providers audit SOURCE`, and answer the entry that it starts",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        for (source, (place, locked)) in root.all_providers() {
            if let AuditStatus::Unaudited(cause) = repository.register.standing(source, locked) {
                found.in_root(root, place, format!("{source} is third-party, and {cause}"));
            }
        }
    }
    // Something outside the repository, or a tool such as Terragrunt, may run these.
    let reached: BTreeSet<_> = repository.roots.iter().flat_map(|root| &root.modules).collect();
    let others = repository
        .modules
        .iter()
        .filter(|(folder, _)| !reached.contains(folder) && !repository.is_sample(folder));
    let mut seen = BTreeSet::new();
    for (source, needed) in others.flat_map(|(_, module)| module.providers()) {
        if let AuditStatus::Unaudited(cause) = repository.register.standing(&source, None)
            && seen.insert(source.clone())
        {
            found.at(needed.place, format!("{source} is third-party, and {cause}"));
        }
    }
}
