use std::collections::BTreeMap;

use super::Rule;
use super::found::{Found, Severity};
use crate::backend::Backend;
use crate::source::{Repository, at};

pub const RULE: Rule = Rule {
    id: "shared-state",
    severity: Severity::High,
    summary: "Two roots use one state",
    fix: "Give each root a key of its own, and split the state",
    check,
};

/// What tells one state from every other.
fn identity(backend: &Backend) -> Option<Vec<&str>> {
    let names = backend.naming_settings().iter().map(|name| backend.get(name));
    let more = ["prefix", "workspace_key_prefix", "endpoint", "endpoints.s3"]
        .map(|name| backend.settings.get(name).map_or(Some(""), Option::as_deref));
    [Some(&*backend.kind)]
        .into_iter()
        .chain(names)
        .chain(more)
        .collect::<Option<_>>()
        .filter(|_| !backend.naming_settings().is_empty())
}

fn check(repository: &Repository, found: &mut Found) {
    let mut by_state = BTreeMap::<_, Vec<_>>::new();
    for root in &repository.roots {
        if let Some((state, backend)) =
            root.backend.as_ref().and_then(|backend| Some((identity(backend)?, backend)))
        {
            by_state.entry(state).or_default().push((root, backend));
        }
    }
    for sharers in by_state.values() {
        for (root, backend) in sharers {
            if let Some((other, _)) = sharers.iter().find(|(other, _)| other.folder != root.folder)
            {
                let other = repository.name_of(&other.folder).display();
                found.in_root(root, at(&backend.file, backend.line), format!("the root {other} uses this state too, so each would destroy the other's resources"));
            }
        }
    }
}
