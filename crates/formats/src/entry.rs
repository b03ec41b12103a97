//! One addressed thing in a state, plan or stack export, in a form that they all share.

use std::borrow::Cow;

pub use crate::marks::Marks;
use crate::not_a_state::NotAState;
use crate::tree::Node;

/// Findings and diffs spell an address or a path out for each value under it. Together those may
/// be this many times the size of what they name; real states stay under ten.
pub(crate) const MOST_NAME_GROWTH: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Managed,
    Data,
    /// An output or a variable; its one attribute is `value`.
    Value,
    /// A backend's settings, and whatever else is no resource.
    Settings,
}

#[derive(Clone, Hash)]
pub struct Entry<'a> {
    pub address: String,
    pub kind: Kind,
    /// Such as `module.a["x"]`; empty in the root module.
    pub module: String,
    pub resource_type: String,
    pub name: String,
    /// Which member of a saved plan it comes from.
    pub part: Option<&'static str>,
    pub(crate) body: Body<'a>,
    /// Further members, such as `private`, that are not attributes but can hold a copy of one.
    pub(crate) extras: Vec<(&'static str, Node<'a>)>,
    pub marks: Marks,
}

#[derive(Clone, Hash)]
pub(crate) enum Body<'a> {
    /// Parsed on demand, so that a large state never becomes a large tree.
    Json(&'a str),
    /// An object whose keys are dotted paths, as before Terraform 0.12.
    Flat(&'a str),
    /// The JSON of the one attribute, `value`.
    Value(&'a str),
    Tree(Node<'a>),
}

impl<'a> Entry<'a> {
    pub(crate) fn new(address: String, kind: Kind, name: &str, body: Body<'a>) -> Self {
        let (module, resource_type, extras, marks) = Default::default();
        Self {
            address,
            kind,
            module,
            resource_type,
            name: name.into(),
            part: None,
            body,
            extras,
            marks,
        }
    }

    /// The address without the note that marks a deposed object.
    pub fn instance_address(&self) -> &str {
        let deposed = self.address.rsplit_once(" (deposed ").filter(|(_, key)| !key.ends_with(']'));
        deposed.map_or(&self.address, |(address, _)| address)
    }

    /// Whether both have the very same text, which is quicker to tell than the same values.
    pub fn is_spelt_as(&self, other: &Entry) -> bool {
        self.source().is_some() && self.source() == other.source() && self.extras == other.extras
    }

    /// Its JSON, as a slice of the document that it was read from.
    pub fn source(&self) -> Option<&'a str> {
        match self.body {
            Body::Json(text) | Body::Flat(text) | Body::Value(text) => Some(text),
            Body::Tree(_) => None,
        }
    }

    /// A map of the attributes. It fails on nesting deeper than 128, and on outsize keys.
    pub fn attributes(&self) -> Result<Node<'a>, NotAState> {
        let value = |node| Node::Map(vec![("value".into(), node)]);
        let node = match &self.body {
            Body::Json(text) => serde_json::from_str(text)?,
            Body::Flat(text) => unflatten(serde_json::from_str::<Node>(text)?.members()),
            Body::Value(text) => value(serde_json::from_str(text)?),
            Body::Tree(node) if self.kind == Kind::Value => value(node.clone()),
            Body::Tree(node) => node.clone(),
        };
        let mut members = match node {
            Node::Map(members) => members,
            other => vec![("value".into(), other)],
        };
        members.extend(self.extras.iter().map(|(name, node)| (Cow::from(*name), node.clone())));
        let attributes = Node::Map(members);
        let (size, paths) = measure(&attributes, 0);
        if paths > size * MOST_NAME_GROWTH { Err(NotAState::LongNames) } else { Ok(attributes) }
    }
}

/// A value's size, and that of the paths to all its leaves if its own has `path` bytes.
fn measure(node: &Node, path: usize) -> (usize, usize) {
    const PER_NODE: usize = 16;
    let add = |sum: (usize, usize), (key, child): (usize, &Node)| {
        let (size, paths) = measure(child, path + key + 3);
        (sum.0 + key + size, sum.1.saturating_add(paths))
    };
    match node {
        Node::Null => (0, 0),
        Node::Scalar(_) => (PER_NODE, path),
        Node::Text(text) => (PER_NODE + text.len(), path),
        Node::List(items) => items.iter().map(|item| (0, item)).fold((PER_NODE, 0), add),
        Node::Map(members) => {
            members.iter().map(|(key, it)| (key.len(), it)).fold((PER_NODE, 0), add)
        }
    }
}

fn unflatten<'a>(flat: &[(Cow<str>, Node<'a>)]) -> Node<'a> {
    fn nest<'a>(leaves: &[(Vec<&str>, &Node<'a>)], level: usize) -> Node<'a> {
        let member = |group: &[(Vec<&str>, &Node<'a>)]| {
            let (path, node) = &group[0];
            let value =
                if path.len() == level + 1 { (*node).clone() } else { nest(group, level + 1) };
            (path[level].to_owned().into(), value)
        };
        Node::Map(
            leaves
                .chunk_by(|(a, _), (b, _)| a[level] == b[level] && a.len() > level + 1)
                .map(member)
                .collect(),
        )
    }
    let mut leaves: Vec<(Vec<&str>, &Node)> =
        flat.iter().map(|(key, node)| (key.splitn(16, '.').collect(), node)).collect();
    leaves.sort_by(|(a, _), (b, _)| a.cmp(b));
    nest(&leaves, 0)
}
