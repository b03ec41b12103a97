use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "unreadable",
    severity: Severity::High,
    summary: "A file does not parse",
    fix: "Correct it; nothing in it was checked",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for (place, cause) in &repository.unreadable {
        found.at(place.clone(), format!("it cannot be read: {cause}"));
    }
}
