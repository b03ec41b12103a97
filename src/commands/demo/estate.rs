//! The example stacks, and the versions that led up to them.

use anyhow::Context;
use statekeep_seal::random_hex;

use super::stack::Stack;

const STACKS: &str = include_str!("estate.json");

pub struct Estate(pub Vec<Stack>);

pub fn password() -> anyhow::Result<serde_json::Value> {
    Ok(format!("Example-{}", random_hex::<10>()?).into())
}

impl Estate {
    /// Staging has what production does, apart from its database and search.
    pub fn new() -> anyhow::Result<Self> {
        let mut stacks: Vec<Stack> = serde_json::from_str(STACKS)?;
        let staging: Vec<Stack> = serde_json::from_str(&STACKS.replace("prod", "staging"))?;
        let is_staged = |it: &Stack| {
            ["network", "cluster", "checkout"].iter().any(|name| it.path.ends_with(name))
        };
        stacks.extend(staging.into_iter().filter(is_staged));
        let upstreams = stacks.clone();
        for stack in &mut stacks {
            stack.reads.retain(|path| upstreams.iter().any(|it| it.path == *path));
            let outputs = |path: &String| {
                upstreams.iter().find(|it| it.path == *path).map(|it| it.outputs.clone())
            };
            stack.inputs = stack.reads.iter().filter_map(outputs).collect();
            stack.serial = stack.resources.len() as i64;
            for resource in &mut stack.resources {
                for name in &resource.sensitive {
                    resource.attributes[name] = password()?;
                }
            }
        }
        Ok(Self(stacks))
    }

    pub fn stack(&self, path: &str) -> anyhow::Result<&Stack> {
        self.0
            .iter()
            .find(|stack| stack.path == path)
            .with_context(|| format!("the example has no {path}"))
    }
}

/// It gained a resource with each version. The last is the stack itself.
pub fn history(stack: &Stack) -> impl Iterator<Item = Stack> {
    (2..=stack.resources.len()).map(|count| Stack {
        serial: count as i64,
        resources: stack.resources[..count].to_vec(),
        ..stack.clone()
    })
}
