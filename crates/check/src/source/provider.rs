//! The providers that a module asks for.

use std::collections::BTreeMap;

use statekeep_formats::hcl::{Attribute, Block};

use super::{Module, Place, at};
use crate::provider_source::short_source;

#[derive(Clone)]
pub struct Requirement {
    pub place: Place,
    pub constraints: Vec<String>,
}

/// Whether a version constraint shuts out some future release.
pub fn is_bounded(constraint: &str) -> bool {
    constraint
        .split(',')
        .map(str::trim)
        .any(|part| !part.is_empty() && !part.starts_with(['>', '!']))
}

/// The local name of the provider that a block uses.
fn local_name(block: &Block) -> Option<String> {
    let chosen = block.peek("provider").and_then(Attribute::name_path);
    Some(
        chosen
            .as_ref()
            .or(block.labels.first())?
            .split(if chosen.is_some() { '.' } else { '_' })
            .next()?
            .into(),
    )
}

impl Module {
    /// By source. One that is only implied by a resource's type counts too.
    pub fn providers(&self) -> BTreeMap<String, Requirement> {
        let mut by_name = BTreeMap::<String, (Option<String>, Requirement)>::new();
        let mut add = |name: String, place, source: Option<String>, version: Option<&Attribute>| {
            let (known, requirement) = by_name
                .entry(name)
                .or_insert((None, Requirement { place, constraints: Vec::new() }));
            *known = source.or(known.take());
            requirement.constraints.extend(version.and_then(Attribute::literal));
        };
        for (file, settings) in self.blocks("terraform") {
            for entry in settings
                .blocks()
                .iter()
                .filter(|it| it.kind == "required_providers")
                .flat_map(Block::attributes)
            {
                let members = entry.members().unwrap_or_default();
                let member = |name| members.iter().find(|it| it.name() == name);
                add(
                    entry.name().into(),
                    at(file, entry.line),
                    member("source").and_then(Attribute::literal),
                    member("version").or(Some(entry)),
                );
            }
        }
        for (file, block) in self.blocks("provider") {
            add(block.labels.concat(), at(file, block.line), None, block.peek("version"));
        }
        for (file, block) in
            ["resource", "data", "ephemeral"].into_iter().flat_map(|kind| self.blocks(kind))
        {
            local_name(block)
                .into_iter()
                .for_each(|name| add(name, at(file, block.line), None, None));
        }
        let source =
            |name: String, source: Option<String>| match short_source(&source.unwrap_or(name)) {
                source if source.contains('/') => source,
                name => format!("hashicorp/{name}"),
            };
        let all = by_name
            .into_iter()
            .map(|(name, (known, requirement))| (source(name, known), requirement));
        all.filter(|(source, _)| {
            source != "hashicorp/terraform" && !source.starts_with("terraform.io/builtin/")
        })
        .collect()
    }
}
