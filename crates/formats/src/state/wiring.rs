//! Which provider manages each resource of a state, and which resources it depends on.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::provider_source;
use crate::address::{Resource, module_calls};
use crate::not_a_state::NotAState;

/// A block of the configuration, with all its instances.
pub struct Wiring {
    /// With no instance keys, as dependencies name it.
    pub address: String,
    pub provider: String,
    pub instances: usize,
    /// Indirect ones too.
    pub dependencies: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Document {
    resources: Option<Vec<Block>>,
}

#[derive(Deserialize)]
struct Block {
    module: Option<String>,
    mode: String,
    r#type: String,
    name: String,
    provider: Option<String>,
    instances: Option<Vec<Instance>>,
}

#[derive(Deserialize)]
struct Instance {
    provider: Option<String>,
    dependencies: Option<Vec<String>>,
}

/// Empty for a state from before Terraform 0.12.
pub fn wiring(state: &str) -> Result<Vec<Wiring>, NotAState> {
    let describe = |block: Block| {
        let mode = if block.mode == "data" { "data." } else { "" };
        let own = format!("{mode}{}.{}", block.r#type, block.name);
        let whole = block.module.map_or(own.clone(), |module| format!("{module}.{own}"));
        let calls = module_calls(Resource::of(&whole).module);
        let instances = block.instances.unwrap_or_default();
        let provider = block.provider.or_else(|| instances.first()?.provider.clone());
        Wiring {
            address: calls.iter().map(|call| format!("module.{call}.")).chain([own]).collect(),
            provider: provider_source(&provider.unwrap_or_default()).into(),
            instances: instances.len(),
            dependencies: instances
                .into_iter()
                .filter_map(|it| it.dependencies)
                .flatten()
                .collect(),
        }
    };
    let document: Document = serde_json::from_str(state)?;
    Ok(document.resources.into_iter().flatten().map(describe).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_named_as_dependencies_name_it() {
        let state = r#"{"resources":[{"module":"module.a[\"k.x\"].module.b","mode":"data","type":"t","name":"n",
            "instances":[{"provider":"provider[\"h/n/p\"].x[0]","dependencies":["t.a"]},{"dependencies":["t.b"]}]}]}"#;
        let [block] = &wiring(state).unwrap()[..] else { panic!() };
        assert_eq!(block.address, "module.a.module.b.data.t.n");
        assert_eq!((&*block.provider, block.instances, block.dependencies.len()), ("h/n/p", 2, 2));
    }
}
