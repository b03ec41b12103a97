use statekeep_formats::hcl::{Attribute, Block};
use statekeep_scan::Remedy;

use super::{Found, Rule, Severity};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "secret-in-state",
    severity: Severity::Medium,
    summary: "A secret will reach the state",
    fix: "Use the write-only attribute or the ephemeral block; `statekeep secrets evict` takes out what is there",
    check,
};

/// Parameter Store holds plain settings under the same attribute.
pub(super) fn is_plain_parameter(block: &Block) -> bool {
    let literal = |name| block.peek(name).and_then(Attribute::literal);
    block.labels.first().is_some_and(|kind| kind.starts_with("aws_ssm_parameter"))
        && (literal("type").is_some_and(|it| it != "SecureString")
            || literal("name").is_some_and(|it| it.starts_with("/aws/service/")))
}

fn check(repository: &Repository, found: &mut Found) {
    for (file, block) in repository
        .blocks("resource")
        .chain(repository.blocks("data"))
        .filter(|(_, it)| !is_plain_parameter(it))
    {
        let (prefix, Some(kind)) =
            (if block.kind == "data" { "data." } else { "" }, block.labels.first())
        else {
            continue;
        };
        let stored = repository.catalog.secrets_of(&format!("{prefix}{kind}")).filter_map(
            |(path, remedy)| {
                let is_made =
                    matches!(remedy, Remedy::Ephemeral | Remedy::Rotate) && !path.contains('.');
                Some((remedy, block.line_of(path).or(is_made.then_some(block.line))?, path))
            },
        );
        let Some((remedy, line, path)) = stored.min() else { continue };
        let (severity, way) = match remedy {
            Remedy::WriteOnly => (Severity::Medium, format!("{path}_wo does not")),
            // Nothing in the code tells whether such a parameter is a secret.
            Remedy::Ephemeral if kind == "aws_ssm_parameter" => {
                (Severity::Low, "if it is a secret, use the `ephemeral` block".into())
            }
            Remedy::Ephemeral => (Severity::Medium, format!("`ephemeral \"{kind}\"` does not")),
            _ => (Severity::Low, "the provider offers no other way".into()),
        };
        found.graded(
            severity,
            at(file, line),
            format!("{prefix}{} puts {path} into the state; {way}", block.labels.join(".")),
        );
    }
}
