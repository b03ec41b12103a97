//! Turns the output of `providers schema -json` into the lines of a catalog.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;

#[derive(Deserialize)]
struct Schemas {
    provider_schemas: BTreeMap<String, Provider>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Provider {
    resource_schemas: BTreeMap<String, Nested>,
    data_source_schemas: BTreeMap<String, Nested>,
    ephemeral_resource_schemas: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
struct Nested {
    block: Block,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    attributes: BTreeMap<String, Attribute>,
    block_types: BTreeMap<String, Nested>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attribute {
    sensitive: bool,
    write_only: bool,
    required: bool,
    optional: bool,
    nested_type: Option<Block>,
}

pub fn catalog_from_schemas(json: &str) -> Result<String, CatalogError> {
    let schemas: Schemas = serde_json::from_str(json).map_err(|_| CatalogError::Schema)?;
    let mut lines = BTreeSet::new();
    for provider in schemas.provider_schemas.values() {
        for (mode, types) in
            [("", &provider.resource_schemas), ("data.", &provider.data_source_schemas)]
        {
            for (name, Nested { block }) in types {
                let ephemeral = provider.ephemeral_resource_schemas.contains_key(name);
                collect(block, &format!("{mode}{name}\t"), ephemeral, &mut lines);
            }
        }
    }
    Ok(lines.into_iter().collect())
}

fn collect(block: &Block, start: &str, ephemeral: bool, lines: &mut BTreeSet<String>) {
    for (name, attribute) in &block.attributes {
        if let Some(nested) = &attribute.nested_type {
            collect(nested, &format!("{start}{name}."), ephemeral, lines);
        }
        if attribute.sensitive && !attribute.write_only {
            let has_twin =
                block.attributes.get(&format!("{name}_wo")).is_some_and(|twin| twin.write_only);
            let computed = !attribute.required && !attribute.optional;
            let note = match (has_twin, computed) {
                (true, _) => "\twrite-only",
                (_, true) if ephemeral => "\tephemeral",
                (_, true) => "\tcomputed",
                _ => "",
            };
            lines.insert(format!("{start}{name}{note}\n"));
        }
    }
    for (name, Nested { block }) in &block.block_types {
        collect(block, &format!("{start}{name}."), ephemeral, lines);
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CatalogError {
    #[error("it is not the output of `terraform providers schema -json`")]
    Schema,
    #[error(
        "line {0} is not TYPE, a tab and ATTRIBUTE, then perhaps a tab and write-only, ephemeral or computed"
    )]
    Line(usize),
}
