use statekeep_formats::hcl::{Attribute, Block};
use statekeep_scan::{Hint, Remedy, hint};

use super::Rule;
use super::found::{Found, Severity};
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

/// These hold anything at all, so only a name can tell.
const GENERAL: [&str; 3] =
    ["data.aws_ssm_parameter", "data.aws_ssm_parameters_by_path", "google_storage_bucket_object"];

fn is_named_as_secret(block: &Block) -> bool {
    let name = block.peek("name").and_then(Attribute::literal);
    block.labels.iter().skip(1).chain(&name).any(|name| hint(name) >= Hint::Maybe)
}

/// Some providers mark digests and certificates as sensitive.
fn is_public(path: &str) -> bool {
    hint(path) == Hint::Public || path.ends_with("certificate")
}

fn check(repository: &Repository, found: &mut Found) {
    for (file, block) in repository.blocks("resource").chain(repository.blocks("data")) {
        let [kind, name] = &block.labels[..] else { continue };
        let listed = if block.kind == "data" { format!("data.{kind}") } else { kind.clone() };
        if is_plain_parameter(block) || GENERAL.contains(&&*listed) && !is_named_as_secret(block) {
            continue;
        }
        let stored: Vec<_> = repository
            .catalog
            .secrets_of(&listed)
            .filter(|(path, _)| !is_public(path))
            .filter_map(|(path, remedy)| {
                let is_made =
                    matches!(remedy, Remedy::Ephemeral | Remedy::Rotate) && !path.contains('.');
                Some((remedy, block.line_of(path).or(is_made.then_some(block.line))?, path))
            })
            .collect();
        let Some(&(remedy, line, path)) = stored.iter().min() else { continue };
        let (severity, way) = match remedy {
            Remedy::WriteOnly => (Severity::Medium, format!("{path}_wo does not")),
            Remedy::Ephemeral => (Severity::Medium, format!("`ephemeral \"{kind}\"` does not")),
            _ => (Severity::Low, "the provider offers no other way".into()),
        };
        let paths: Vec<_> =
            stored.iter().filter(|it| (it.0, it.1) == (remedy, line)).map(|it| it.2).collect();
        let message = format!("{listed}.{name} puts {} into the state; {way}", paths.join(", "));
        found.graded(severity, at(file, line), message);
    }
}
