//! What a plan does to one object or output.

use std::collections::BTreeSet;

use super::{NotAPlan, wire};
use crate::address;
use crate::address::Key;
use crate::state::without_instance_key;
use crate::value::{Value, unpack};

/// The legacy SDK leaves this in a change's private data, and may depart from its plans.
const LEGACY_MARK: &[u8] = b"_new_extra_shim";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Nothing,
    Read,
    Create,
    Update,
    Replace,
    Delete,
    Forget,
    /// One on whose meaning Terraform and OpenTofu disagree, or a new one.
    Unknown,
}

pub struct Change<'p> {
    /// For an output, its name.
    pub key: Key,
    pub action: Action,
    pub moved_from: Option<String>,
    pub provider: &'p str,
    pub is_import: bool,
    /// A replacement that creates before it destroys.
    pub creates_first: bool,
    /// Its values may honestly differ from the plan's.
    pub is_soft: bool,
    pub is_sensitive_output: bool,
    pub reason: i32,
    pub replace_paths: &'p [wire::Path],
    pub(super) wire: &'p wire::Change,
}

impl<'p> Change<'p> {
    fn new(key: Key, wire: &'p wire::Change) -> Self {
        let action = match (wire.action, wire.values.len()) {
            (0, 1) => Action::Nothing,
            (1, 1) => Action::Create,
            (2, 2) => Action::Read,
            (3, 2) => Action::Update,
            (5, 1) => Action::Delete,
            (6 | 7, 2) => Action::Replace,
            (8, 1) => Action::Forget,
            _ => Action::Unknown,
        };
        Self {
            key,
            action,
            moved_from: None,
            provider: "",
            is_import: wire.importing.is_some(),
            creates_first: wire.action == 7,
            is_soft: false,
            is_sensitive_output: false,
            reason: 0,
            replace_paths: &[],
            wire,
        }
    }

    /// `None` for an ephemeral resource, which is never in a state.
    pub(super) fn of_resource(resource: &'p wire::ResourceChange) -> Option<Self> {
        let key = Key {
            address: address::canonical(&resource.address),
            deposed: resource.deposed.clone(),
        };
        if address::Resource::of(&key.address).ephemeral {
            return None;
        }
        let previous = address::canonical(&resource.previous_address);
        let is_legacy = memchr::memmem::find(&resource.private, LEGACY_MARK).is_some();
        let change = Self::new(key, &resource.change);
        Some(Self {
            moved_from: Some(previous).filter(|it| !it.is_empty() && *it != change.key.address),
            provider: without_instance_key(&resource.provider),
            is_soft: is_legacy || change.action == Action::Read,
            reason: resource.reason,
            replace_paths: &resource.replace_paths,
            ..change
        })
    }

    pub(super) fn of_output(output: &'p wire::OutputChange) -> Self {
        let key = Key { address: output.name.clone(), deposed: String::new() };
        Self { is_sensitive_output: output.sensitive, ..Self::new(key, &output.change) }
    }

    pub(super) fn packed_before(&self) -> Option<&'p [u8]> {
        let first = self.wire.values.first().filter(|_| self.action != Action::Create);
        first.map(|value| &*value.msgpack)
    }

    pub(super) fn packed_after(&self) -> Option<&'p [u8]> {
        let is_gone = matches!(self.action, Action::Delete | Action::Forget);
        self.wire.values.last().filter(|_| !is_gone).map(|value| &*value.msgpack)
    }

    /// Null where there is no object.
    pub fn before(&self) -> Result<Value, NotAPlan> {
        decode(self.packed_before())
    }

    pub fn after(&self) -> Result<Value, NotAPlan> {
        decode(self.packed_after())
    }

    pub fn marks_after(&self) -> BTreeSet<Vec<String>> {
        self.wire.sensitive_after.iter().map(steps).collect()
    }

    /// Whether it is worth a line in a review.
    pub fn does_something(&self) -> bool {
        self.action != Action::Nothing || self.is_import || self.moved_from.is_some()
    }
}

fn decode(packed: Option<&[u8]>) -> Result<Value, NotAPlan> {
    packed.map_or(Some(Value::Null), Value::from_msgpack).ok_or(NotAPlan::Member("tfplan"))
}

/// A step into a set names the element by its whole value; the path then ends at the set.
pub fn steps(path: &wire::Path) -> Vec<String> {
    let step = |step: &wire::Step| {
        step.attribute.clone().or_else(|| {
            let key = unpack(&step.key.as_ref()?.msgpack)?;
            let key = key.as_array().and_then(|typed| typed.get(1)).unwrap_or(&key);
            key.as_str().map(String::from).or_else(|| key.as_u64().map(|index| index.to_string()))
        })
    };
    path.steps.iter().map_while(step).collect()
}
