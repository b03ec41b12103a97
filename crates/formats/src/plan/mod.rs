//! Saved plans: a zip of a protobuf message, two states and the configuration.

mod wire;

use std::io::{Cursor, Read};

use prost::Message;
use rmpv::Value;

use crate::address::Resource;
use crate::entry::{Body, Entry, Kind, Marks};
use crate::state::{self, NotAState};
use crate::tree::Node;

const MAX_MEMBER_SIZE: u64 = 512_000_000;
const MAX_DEPTH: usize = 128;
const STATES: [&str; 2] = ["tfstate", "tfstate-prev"];

#[derive(Debug, thiserror::Error)]
pub enum NotAPlan {
    #[error("it is not a whole zip archive, as a saved plan is")]
    Archive,
    #[error("it has no member `{0}`, so it is not a saved plan")]
    Missing(&'static str),
    #[error("it has two members of one name, which no client writes")]
    RepeatedMember,
    #[error("its member `{0}` is damaged, or over 512 MB")]
    Member(&'static str),
    #[error("it is a plan of format {0}, and this release reads 3")]
    Format(u64),
    #[error("its member `{0}` is not a state: {1}")]
    State(&'static str, NotAState),
}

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

pub struct Plan {
    message: wire::Plan,
    states: Vec<(&'static str, String)>,
}

pub fn looks_like_a_zip(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04")
}

impl Plan {
    pub fn read(file: &[u8]) -> Result<Self, NotAPlan> {
        let mut archive = zip::ZipArchive::new(Cursor::new(file)).map_err(|_| NotAPlan::Archive)?;
        // Readers differ in which of two namesakes they use, and this one hides the other.
        if listed_members(file).is_some_and(|listed| listed != archive.len()) {
            return Err(NotAPlan::RepeatedMember);
        }
        let mut member = |name| {
            let mut content = Vec::new();
            let reader = archive.by_name(name).map_err(|_| NotAPlan::Missing(name))?;
            match reader.take(MAX_MEMBER_SIZE + 1).read_to_end(&mut content) {
                Ok(size) if size as u64 <= MAX_MEMBER_SIZE => Ok(content),
                _ => Err(NotAPlan::Member(name)),
            }
        };
        let message =
            wire::Plan::decode(&*member("tfplan")?).map_err(|_| NotAPlan::Member("tfplan"))?;
        if message.format_version != 3 {
            return Err(NotAPlan::Format(message.format_version));
        }
        let state = |name| {
            Ok((name, String::from_utf8(member(name)?).map_err(|_| NotAPlan::Member(name))?))
        };
        Ok(Self { states: STATES.into_iter().map(state).collect::<Result<_, _>>()?, message })
    }

    /// Each resource instance's address and what the plan does to it.
    pub fn actions(&self) -> impl Iterator<Item = (&str, Action)> {
        self.message
            .resource_changes
            .iter()
            .map(|resource| (&*resource.address, action(&resource.change)))
    }

    /// Both states, the variables, the backend's settings, and the values that an apply would write.
    pub fn entries(&self) -> Result<Vec<Entry<'_>>, NotAPlan> {
        let mut entries = Vec::new();
        for (name, text) in &self.states {
            let found = state::entries(text).map_err(|cause| NotAPlan::State(name, cause))?;
            entries.extend(found.into_iter().map(|entry| Entry { part: Some(name), ..entry }));
        }
        let planned = |address, kind, name: &str, value: &wire::Packed| {
            Ok(Entry {
                part: Some("tfplan"),
                ..Entry::new(address, kind, name, Body::Tree(unpack(value)?))
            })
        };
        for (name, value) in &self.message.variables {
            entries.push(planned(format!("var.{name}"), Kind::Value, name, value)?);
        }
        if let Some(wire::Backend { kind, config: Some(config) }) = &self.message.backend {
            entries.push(planned(format!("backend.{kind}"), Kind::Settings, "", config)?);
        }
        for wire::ResourceChange { address, change } in &self.message.resource_changes {
            let Some(value) = new_value(change) else { continue };
            let Resource { module, data, resource_type, name } = Resource::of(address);
            let entry = planned(
                address.clone(),
                if data { Kind::Data } else { Kind::Managed },
                name,
                value,
            )?;
            let marks = Marks(
                change.iter().flat_map(|change| &change.sensitive_after).map(marked_path).collect(),
            );
            entries.push(Entry {
                module: module.into(),
                resource_type: resource_type.into(),
                marks,
                ..entry
            });
        }
        for wire::OutputChange { name, change, sensitive } in &self.message.output_changes {
            let Some(value) = new_value(change) else { continue };
            let entry = planned(format!("output.{name}"), Kind::Value, name, value)?;
            entries.push(Entry { marks: Marks::whole_value(*sensitive), ..entry });
        }
        Ok(entries)
    }
}

/// The count in the archive's last record, unless there are too many for it.
fn listed_members(file: &[u8]) -> Option<usize> {
    let record = memchr::memmem::rfind(file, b"PK\x05\x06")?;
    let count = u16::from_le_bytes(*file.get(record + 10..)?.first_chunk()?);
    (count < u16::MAX).then_some(count.into())
}

fn action(change: &Option<wire::Change>) -> Action {
    match change.as_ref().map(|change| change.action) {
        Some(0) => Action::Nothing,
        Some(1) => Action::Create,
        Some(2) => Action::Read,
        Some(3) => Action::Update,
        Some(5) => Action::Delete,
        Some(6 | 7) => Action::Replace,
        Some(8) => Action::Forget,
        _ => Action::Unknown,
    }
}

/// Values from before the change are in the plan's states already.
fn new_value(change: &Option<wire::Change>) -> Option<&wire::Packed> {
    let writes = !matches!(action(change), Action::Nothing | Action::Delete | Action::Forget);
    change.as_ref().filter(|_| writes)?.values.last()
}

fn marked_path(path: &wire::Path) -> Vec<String> {
    let step = |step: &wire::Step| {
        step.attribute.clone().or_else(|| match unpack(step.key.as_ref()?).ok()? {
            Node::Text(key) => Some(key.into()),
            Node::Scalar(index) => Some(index),
            _ => None,
        })
    };
    path.steps.iter().map_while(step).collect()
}

fn unpack(packed: &wire::Packed) -> Result<Node<'static>, NotAPlan> {
    let value = rmpv::decode::read_value_with_max_depth(&mut &*packed.msgpack, MAX_DEPTH);
    value.map(node).map_err(|_| NotAPlan::Member("tfplan"))
}

fn node(value: Value) -> Node<'static> {
    match value {
        // An extension is a value that is unknown until the apply.
        Value::Nil | Value::Ext(..) | Value::Binary(_) => Node::Null,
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

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn archive(names: &[&str]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for name in names {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(if *name == "tfplan" { b"\x08\x03" } else { br#"{"version":4}"# })
                .unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    #[test]
    fn a_damaged_or_doctored_archive_is_refused() {
        let whole = archive(&["tfplan", "tfstate", "tfstate-prev", "tfstatX"]);
        assert!(Plan::read(&whole).unwrap().entries().unwrap().is_empty());
        assert!(matches!(Plan::read(&whole[..whole.len() / 2]), Err(NotAPlan::Archive)));
        assert!(matches!(Plan::read(&archive(&["index.js"])), Err(NotAPlan::Missing("tfplan"))));
        let mut doubled = whole.clone();
        memchr::memmem::find_iter(&whole, b"tfstatX").for_each(|at| doubled[at + 6] = b'e');
        assert!(matches!(Plan::read(&doubled), Err(NotAPlan::RepeatedMember)));
    }
}
