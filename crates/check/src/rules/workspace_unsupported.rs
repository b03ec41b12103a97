use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "workspace-unsupported",
    severity: Severity::Medium,
    summary: "terraform.workspace on a backend without workspaces",
    fix: "Use a variable for the environment",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for root in repository
        .roots
        .iter()
        .filter(|root| root.backend.as_ref().is_some_and(|it| it.kind == "http"))
    {
        for (file, parsed) in repository.modules_of(root).flat_map(|module| &module.files) {
            let uses = parsed
                .references()
                .into_iter()
                .filter(|(_, name)| name == "terraform.workspace" || name == "tofu.workspace");
            uses.for_each(|(line, name)| {
                found.at(
                    at(file, line),
                    format!("on the http backend, {name} is always \"default\""),
                )
            });
        }
    }
}
