//! `auto_approve` rules: changes narrow enough to need nobody's look.

use serde::{Deserialize, Serialize};
use statekeep_formats::hcl::{Attribute, Block, Error};

use crate::read::name;

const ACTIONS: [&str; 4] = ["create", "update", "import", "move"];
const USUAL_MOST: u64 = 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoApprove {
    pub name: String,
    types: Vec<String>,
    actions: Vec<String>,
    max_changes: u64,
}

/// One thing that a plan does.
pub struct ChangeKind {
    /// `output` stands for the root's outputs.
    pub resource_type: String,
    pub action: String,
}

impl AutoApprove {
    pub fn read(mut block: Block) -> Result<Self, Error> {
        let name = name(&mut block)?;
        let types = block.require("types")?;
        let actions = block.require("actions")?;
        let max_changes = block.take_with("max_changes", Attribute::number)?.unwrap_or(USUAL_MOST);
        let rule = Self {
            name,
            types: types.one_or_more()?,
            actions: actions.one_or_more()?,
            max_changes,
        };
        if rule.types.iter().any(|name| name.contains('*')) {
            return Err(types.error("name each type in full"));
        }
        if !rule.actions.iter().all(|action| ACTIONS.contains(&&**action)) {
            return Err(actions
                .error(format!("only these can be approved by a rule: {}", ACTIONS.join(", "))));
        }
        block.finish().map(|()| rule)
    }

    /// Whether it approves all that `other` does.
    pub fn includes(&self, other: &Self) -> bool {
        other.max_changes <= self.max_changes
            && other.types.iter().all(|kind| self.types.contains(kind))
            && other.actions.iter().all(|action| self.actions.contains(action))
    }

    pub fn covers(&self, change_kinds: &[ChangeKind]) -> bool {
        (1..=self.max_changes).contains(&(change_kinds.len() as u64))
            && change_kinds.iter().all(|it| {
                self.types.contains(&it.resource_type) && self.actions.contains(&it.action)
            })
    }
}
