use super::Rule;
use super::found::{Found, Severity};
use crate::source::module::{Source, source_of};
use crate::source::provider::is_bounded;
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "module-unpinned",
    severity: Severity::Medium,
    summary: "A remote module can change by itself",
    fix: "Give an exact `version`, or a `ref` that is a commit or a tag",
    check,
};

/// Only the server knows a tag from a branch, so this goes by looks.
fn is_fixed(reference: &str) -> bool {
    let is_commit = reference.len() >= 7 && reference.bytes().all(|byte| byte.is_ascii_hexdigit());
    let last = reference.rsplit(['/', '-', '_']).next().unwrap_or_default().trim_start_matches('v');
    is_commit
        || last.starts_with(|c: char| c.is_ascii_digit())
            && (last.contains('.') || reference.ends_with(&format!("v{last}")))
        || reference
            .trim_start_matches('v')
            .split('.')
            .next()
            .is_some_and(|it| it.parse::<u32>().is_ok())
}

fn check(repository: &Repository, found: &mut Found) {
    for (file, call) in repository.blocks("module") {
        let Some((line, source)) = source_of(call) else { continue };
        let place = at(file, line);
        let name = call.labels.concat();
        match (Source::of(&source), call.peek("version").map(|version| version.literal())) {
            (Source::Registry(_), None) => {
                found.at(place, format!("the module {name} has no version"))
            }
            (Source::Registry(_), Some(Some(version))) if !is_bounded(&version) => {
                found.at(place, format!("any future version of the module {name} will do"))
            }
            (Source::Registry(_), Some(Some(version))) if version.contains(['~', '<', '>']) => {
                found.graded(
                    Severity::Low,
                    place,
                    format!(
                        "the module {name} has a range of versions, and modules are never locked"
                    ),
                );
            }
            (Source::Git(reference), _) if !reference.is_some_and(is_fixed) => {
                found.at(place, format!("the module {name} follows a branch"))
            }
            _ => {}
        }
    }
}
