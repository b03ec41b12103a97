use super::Rule;
use super::found::{Found, Severity};
use crate::source::Repository;

pub const RULE: Rule = Rule {
    id: "no-locking",
    severity: Severity::High,
    summary: "A backend does not lock",
    fix: "Set `use_lockfile = true` for s3, or the lock addresses for http",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        let unlocked = [
            root.complete_backend("s3")
                .filter(|(_, it)| !it.has("use_lockfile") && !it.has("dynamodb_table")),
            root.complete_backend("http").filter(|(_, it)| !it.has("lock_address")),
            root.complete_backend("consul").filter(|(_, it)| it.get("lock") == Some("false")),
        ];
        for (place, backend) in unlocked.into_iter().flatten() {
            found.in_root(
                root,
                place,
                format!(
                    "the {} backend takes no lock, so two applies can overwrite each other",
                    backend.kind
                ),
            );
        }
    }
}
