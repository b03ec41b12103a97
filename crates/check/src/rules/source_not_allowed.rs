use super::Rule;
use super::found::{Found, Severity};
use crate::source::module::{Source, source_of};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "source-not-allowed",
    severity: Severity::High,
    summary: "A source is not on the allow-list",
    fix: "Use an allowed source, or add this one to `check` in .statekeep.hcl",
    check,
};

fn check(repository: &Repository, found: &mut Found) {
    let Some(settings) = repository.settings() else { return };
    for (source, place) in repository
        .provider_uses()
        .into_iter()
        .filter(|(source, _)| !settings.allows_provider(source))
    {
        found.at(place, format!("the provider {source} is not on the allow-list"));
    }
    for (file, call) in repository.blocks("module") {
        let is_allowed = |source: &str| match Source::of(source) {
            Source::Local => true,
            Source::Registry(short) => settings.allows_module(&short),
            _ => settings.allows_module(source),
        };
        // A module's URL may hold a password.
        if let Some((line, _)) = source_of(call).filter(|(_, source)| !is_allowed(source)) {
            found.at(
                at(file, line),
                format!(
                    "the source of the module {} is not on the allow-list",
                    call.labels.concat()
                ),
            );
        }
    }
}
