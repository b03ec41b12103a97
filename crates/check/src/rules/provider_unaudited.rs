use super::{Found, Rule, Severity};
use crate::register::Standing;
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
            if let Standing::Unaudited(cause) = repository.register.standing(source, locked) {
                found.in_root(root, place, format!("{source} is third-party, and {cause}"));
            }
        }
    }
}
