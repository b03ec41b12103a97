use statekeep_formats::hcl::Attribute;

use super::found::{Found, Severity};
use super::{Rule, secret_in_state};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "ignored-secret",
    severity: Severity::Medium,
    summary: "ignore_changes is used to hide a secret",
    fix: "Use the write-only attribute, or stop managing the value",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    for (file, block) in
        repository.blocks("resource").filter(|(_, it)| !secret_in_state::is_plain_parameter(it))
    {
        let lifecycles = block.blocks().iter().filter(|it| it.kind == "lifecycle");
        let Some((ignored, kind)) =
            lifecycles.filter_map(|it| it.peek("ignore_changes")).next().zip(block.labels.first())
        else {
            continue;
        };
        let names: Vec<String> =
            ignored.items().unwrap_or_default().iter().filter_map(Attribute::name_path).collect();
        let is_ignored = |path: &str| {
            names.iter().any(|name| name == path)
                || ignored.is_word("all") && block.line_of(path).is_some()
        };
        if let Some((path, _)) =
            repository.catalog.secrets_of(kind).find(|(path, _)| is_ignored(path))
        {
            found.at(at(file, ignored.line), format!("{} ignores {path}, but the state still has it, and a refresh may read the real value", block.labels.join(".")));
        }
    }
}
