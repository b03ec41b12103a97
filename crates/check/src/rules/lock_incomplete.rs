use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "lock-incomplete",
    severity: Severity::Medium,
    summary: "A lock file lacks a provider",
    fix: "Run `init`, and commit the lock file",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        let Some(lock) = &root.lock else { continue };
        for (source, needed) in
            root.providers.iter().filter(|(source, _)| !lock.0.contains_key(*source))
        {
            let name = repository.name_of(&root.folder).display();
            found.in_root(
                root,
                needed.place.clone(),
                format!("the lock file of the root {name} has no entry for {source}"),
            );
        }
    }
}
