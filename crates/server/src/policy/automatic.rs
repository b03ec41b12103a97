//! `auto_approve` rules: changes narrow enough to need nobody's look.

use serde::{Deserialize, Serialize};
use statekeep_formats::hcl::{Attribute, Block, Error};

use super::read::name;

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

/// One thing that a plan does: a resource's type, or `output`, and an action.
pub type Deed = (String, String);

impl AutoApprove {
    pub fn read(mut block: Block) -> Result<Self, Error> {
        let (name, types, actions) =
            (name(&mut block)?, block.require("types")?, block.require("actions")?);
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

    pub fn covers(&self, deeds: &[Deed]) -> bool {
        (1..=self.max_changes).contains(&(deeds.len() as u64))
            && deeds
                .iter()
                .all(|(kind, action)| self.types.contains(kind) && self.actions.contains(action))
    }
}
