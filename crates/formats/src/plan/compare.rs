//! Whether two plans of the same code and state would do the same.

use std::collections::BTreeMap;

use super::{NotAPlan, Plan};
use crate::address::Resource;
use crate::state;

fn first_unequal<V: PartialEq>([a, b]: [&BTreeMap<String, V>; 2]) -> Option<&String> {
    a.keys().chain(b.keys()).find(|key| a.get(*key) != b.get(*key))
}

/// Without its instance's key, which may be a secret.
fn block_of(address: &str) -> String {
    let Resource { data, resource_type, name, .. } = Resource::of(address);
    format!("{}{resource_type}.{name}", if data { "data." } else { "" })
}

impl Plan {
    /// The name of a variable, resource, output or data source in which they differ.
    pub fn first_difference(&self, other: &Self) -> Result<Option<String>, NotAPlan> {
        let plans = [self, other];
        if let Some(name) = first_unequal(plans.map(|it| &it.message.variables)) {
            return Ok(Some(format!("var.{name}")));
        }
        for is_output in [false, true] {
            let changes = plans.map(|plan| {
                let all: Vec<_> = match is_output {
                    true => plan.output_changes().collect(),
                    false => plan.changes().collect(),
                };
                let change_kinds = all.into_iter().filter(|it| it.does_something()).map(|it| {
                    let description =
                        (it.action, it.wire.values.last(), &it.wire.importing, it.moved_from);
                    (it.key.to_string(), description)
                });
                change_kinds.collect::<BTreeMap<_, _>>()
            });
            if let Some(key) = first_unequal(changes.each_ref()) {
                return Ok(Some(if is_output { format!("output.{key}") } else { block_of(key) }));
            }
        }
        let unreadable = |cause| NotAPlan::State("tfstate", cause);
        let [own, others] = plans.map(|it| state::entries(&it.refreshed).map_err(unreadable));
        let own = own?;
        let others = others?;
        let differences = self.data_differences(&others, &own).map_err(unreadable)?;
        Ok(differences.first().map(|it| block_of(it.address)))
    }
}
