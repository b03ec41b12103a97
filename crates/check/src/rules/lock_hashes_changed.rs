use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "lock-hashes-changed",
    severity: Severity::High,
    summary: "Hashes changed while the version did not",
    fix: "Find out why; put the entry back, or make it again with `providers lock`",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        for (source, place, now) in root.locked() {
            let before = root.earlier_lock.as_ref().and_then(|lock| lock.0.get(source));
            let Some((_, before)) =
                before.filter(|(_, it)| it.version == now.version && it.hashes != now.hashes)
            else {
                continue;
            };
            let is_extended = now.hashes.is_superset(&before.hashes)
                && now.hashes.difference(&before.hashes).all(|it| it.starts_with("h1:"));
            match is_extended {
                true => found.graded(
                    Severity::Medium,
                    place,
                    format!(
                        "{source} {} admits further packages, as for a new platform",
                        now.version
                    ),
                ),
                false => found.at(
                    place,
                    format!("{source} is still at {}, but has other hashes", now.version),
                ),
            }
        }
    }
}
