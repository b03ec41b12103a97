use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;
use crate::source::provider::is_bounded;

pub const RULE: Rule = Rule {
    id: "provider-unbounded",
    severity: Severity::Medium,
    summary: "A provider constraint has no upper bound",
    fix: "Write a constraint such as `~> 6.2` in the root",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        for (source, needed) in
            root.providers.iter().filter(|(_, it)| !it.constraints.iter().any(|it| is_bounded(it)))
        {
            let place = if needed.place.file.parent() == Some(&root.folder) {
                &needed.place
            } else {
                &root.anchor
            };
            found.in_root(root, place.clone(), format!("any future version of {source} will do"));
        }
    }
}
