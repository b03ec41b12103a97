use std::collections::{BTreeMap, BTreeSet};

use strsim::damerau_levenshtein;

use super::Rule;
use super::found::{Found, Severity};
use crate::source::module::{Source, source_of};
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "source-typo",
    severity: Severity::High,
    summary: "A source is one typo from a known one",
    fix: "Correct it. If it is meant, name it in the allow-list or the register",
    check,
};

const KNOWN: &str = include_str!("known_sources.txt");
/// Shorter namespaces are one letter apart by chance.
const SHORTEST_NAMESPACE: usize = 7;

fn namespace(source: &str) -> &str {
    source.split('/').next().unwrap_or_default()
}

fn look_alike<'k>(source: &str, known: &BTreeSet<&'k str>) -> Option<&'k str> {
    let own = namespace(source);
    let is_stranger =
        own.len() >= SHORTEST_NAMESPACE && !known.iter().any(|it| namespace(it) == own);
    let whole =
        known.iter().copied().find(|it| damerau_levenshtein(it, source) == 1 && !it.ends_with('*'));
    let by_namespace = || {
        known
            .iter()
            .map(|it| namespace(it))
            .find(|it| is_stranger && damerau_levenshtein(it, own) == 1)
    };
    whole.or_else(by_namespace).filter(|_| !known.contains(source))
}

fn check(repository: &Repository, found: &mut Found) {
    let built_in =
        KNOWN.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let own = repository
        .settings()
        .into_iter()
        .flat_map(|it| it.named_sources())
        .chain(repository.register.sources());
    let known: BTreeSet<&str> = built_in.chain(own).collect();
    let modules = repository.blocks("module").filter_map(|(file, call)| {
        let (line, source) = source_of(call)?;
        let on_github = source
            .split_once("github.com")
            .map(|(_, path)| path.trim_start_matches(['/', ':']).to_lowercase());
        let short = if let Source::Registry(short) = Source::of(&source) {
            short
        } else {
            format!("{}/…", namespace(&on_github?))
        };
        Some((short, at(file, line)))
    });
    let mut verdicts = BTreeMap::new();
    for (source, place) in repository.provider_uses().into_iter().chain(modules) {
        if let Some(meant) =
            verdicts.entry(source.clone()).or_insert_with(|| look_alike(&source, &known))
        {
            found.at(place, format!("{source} is one typo from {meant}"));
        }
    }
}
