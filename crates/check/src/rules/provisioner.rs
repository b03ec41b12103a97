use super::Rule;
use super::found::{Found, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "provisioner",
    severity: Severity::Medium,
    summary: "A provisioner runs commands",
    fix: "Use a resource or the machine image, or ignore this with the reason",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for (file, owner) in repository.blocks("resource").chain(repository.blocks("removed")) {
        for block in owner.blocks().iter().filter(|block| block.kind == "provisioner") {
            found.at(
                at(file, block.line),
                format!(
                    "{} runs during the apply, and no plan shows what it does",
                    block.labels.concat()
                ),
            );
        }
    }
}
