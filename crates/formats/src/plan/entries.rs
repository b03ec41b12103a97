//! A plan's values as entries, for scanning and for showing through a mask.

use rmpv::Value;

use super::wire::Path;
use super::{Action, Change, NotAPlan, Plan, steps};
use crate::address::Resource;
use crate::entry::{Body, Entry, Kind};
use crate::marks::Marks;
use crate::state;
use crate::tree::Node;
use crate::value::unpack;

pub const UNKNOWN: &str = "(known after apply)";

fn node(value: Value) -> Node<'static> {
    match value {
        Value::Nil | Value::Binary(_) => Node::Null,
        Value::Ext(..) => Node::Scalar(UNKNOWN.into()),
        Value::String(text) => {
            Node::Text(String::from_utf8_lossy(text.as_bytes()).into_owned().into())
        }
        // A value of dynamic type comes after its type.
        Value::Array(mut items) if matches!(items[..], [Value::Binary(_), _]) => {
            node(items.swap_remove(1))
        }
        Value::Array(items) => Node::List(items.into_iter().map(node).collect()),
        Value::Map(members) => {
            let member = |(key, value): (Value, Value)| {
                (key.as_str().unwrap_or_default().to_owned().into(), node(value))
            };
            Node::Map(members.into_iter().map(member).collect())
        }
        scalar => Node::Scalar(scalar.to_string()),
    }
}

pub(super) fn tree(packed: &[u8]) -> Result<Node<'static>, NotAPlan> {
    unpack(packed).map(node).ok_or(NotAPlan::Member("tfplan"))
}

fn planned(
    address: String,
    kind: Kind,
    name: &str,
    packed: &[u8],
) -> Result<Entry<'static>, NotAPlan> {
    Ok(Entry { part: Some("tfplan"), ..Entry::new(address, kind, name, Body::Tree(tree(packed)?)) })
}

/// Clients leave a schema's marks off the new side of a replacement, so each side gets both. The
/// elements of a list may have moved, so the other side's marks are for any element.
fn marks(own: &[Path], other: &[Path]) -> Marks {
    let any_index =
        |step: String| if step.parse::<u64>().is_ok() { Marks::ANY_INDEX.into() } else { step };
    let widened = other.iter().map(|path| steps(path).into_iter().map(any_index).collect());
    own.iter().map(steps).chain(widened).collect()
}

impl Change<'_> {
    /// The resource before and after.
    pub fn entries(&self) -> Result<[Option<Entry<'static>>; 2], NotAPlan> {
        let Resource { module, data, resource_type, name, .. } = Resource::of(&self.key.address);
        let side = |packed: Option<&[u8]>, own, other| {
            let Some(packed) = packed else { return Ok(None) };
            let kind = if data { Kind::Data } else { Kind::Managed };
            let entry = planned(self.key.to_string(), kind, name, packed)?;
            let module = module.into();
            let resource_type = resource_type.into();
            Ok(Some(Entry { module, resource_type, marks: marks(own, other), ..entry }))
        };
        let before = &self.wire.sensitive_before;
        let after = &self.wire.sensitive_after;
        Ok([side(self.packed_before(), before, after)?, side(self.packed_after(), after, before)?])
    }

    /// The output before and after. `was_sensitive` is the state's word on it.
    pub fn output_entries(
        &self,
        was_sensitive: bool,
    ) -> Result<[Option<Entry<'static>>; 2], NotAPlan> {
        let name = &self.key.address;
        let side = |packed| {
            let marks = Marks::whole_value(self.is_sensitive_output || was_sensitive);
            Ok(Entry { marks, ..planned(format!("output.{name}"), Kind::Value, name, packed)? })
        };
        Ok([
            self.packed_before().map(side).transpose()?,
            self.packed_after().map(side).transpose()?,
        ])
    }
}

impl Plan {
    /// Both states, the variables, the backend's settings, and the values that an apply would write.
    pub fn entries(&self) -> Result<Vec<Entry<'_>>, NotAPlan> {
        let mut entries = Vec::new();
        for (name, text) in [("tfstate", &self.refreshed), ("tfstate-prev", &self.previous)] {
            let found = state::entries(text).map_err(|cause| NotAPlan::State(name, cause))?;
            entries.extend(found.into_iter().map(|entry| Entry { part: Some(name), ..entry }));
        }
        for (name, value) in &self.message.variables {
            entries.push(planned(format!("var.{name}"), Kind::Value, name, &value.msgpack)?);
        }
        if let Some(backend) = &self.message.backend
            && let Some(config) = &backend.config
        {
            entries.push(planned(
                format!("backend.{}", backend.kind),
                Kind::Settings,
                "",
                &config.msgpack,
            )?);
        }
        // Values from before the change are in the plan's states already.
        let writes = |change: &Change| change.action != Action::Nothing;
        for change in self.changes().filter(writes) {
            let [_, after] = change.entries()?;
            entries.extend(after);
        }
        for change in self.output_changes().filter(writes) {
            let [_, after] = change.output_entries(false)?;
            entries.extend(after);
        }
        Ok(entries)
    }
}
