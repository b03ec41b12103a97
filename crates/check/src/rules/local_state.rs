use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "local-state",
    severity: Severity::Medium,
    summary: "A root keeps its state in a local file",
    fix: "Add a remote backend, and run `init -migrate-state`",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in &repository.roots {
        let may_be_elsewhere = root.folder.join("terragrunt.hcl").exists()
            || repository.modules_of(root).take(1).any(|it| it.is_partly_unread);
        match &root.backend {
            Some(backend) if backend.kind == "local" => found.in_root(
                root,
                at(&backend.file, backend.line),
                "the state is a plain file on one machine",
            ),
            None if !may_be_elsewhere => found.in_root(
                root,
                root.anchor.clone(),
                "this root has no backend, so its state is a plain file on one machine",
            ),
            _ => {}
        }
    }
}
