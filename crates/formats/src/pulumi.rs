//! What `pulumi stack export` prints, and the checkpoint files of its local backend.

use serde::Deserialize;

use crate::entry::{Body, Entry, Kind};
use crate::marks::Marks;
use crate::tree::Node;

/// A secret is an object with this key and value, and a `ciphertext` or a `plaintext`.
const SECRET_SIGNATURE: (&str, &str) =
    ("4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270");

#[derive(Deserialize)]
pub(crate) struct Deployment<'a> {
    #[serde(borrow)]
    resources: Option<Vec<Node<'a>>>,
    pending_operations: Option<Vec<Node<'a>>>,
    latest: Option<Box<Deployment<'a>>>,
}

impl<'a> Deployment<'a> {
    pub fn entries(self) -> Vec<Entry<'a>> {
        let pending = self
            .pending_operations
            .iter()
            .flatten()
            .filter_map(|operation| operation.get("resource"));
        let own = self.resources.iter().flatten().chain(pending).map(entry);
        own.chain(self.latest.into_iter().flat_map(|latest| latest.entries())).collect()
    }
}

fn entry<'a>(resource: &Node<'a>) -> Entry<'a> {
    let urn = resource.text_at("urn").unwrap_or_default();
    let held =
        resource.members().iter().filter(|(key, _)| ["id", "inputs", "outputs"].contains(&&**key));
    let mut attributes = Node::Map(held.cloned().collect());
    let mut marks = Vec::new();
    unwrap_secrets(&mut attributes, &mut Vec::new(), &mut marks);
    let name = urn.rsplit("::").next().unwrap_or_default();
    let resource_type = resource.text_at("type").unwrap_or_default().into();
    Entry {
        resource_type,
        marks: Marks::from_iter(marks),
        ..Entry::new(urn.into(), Kind::Managed, name, Body::Tree(attributes))
    }
}

fn unwrap_secrets(node: &mut Node, path: &mut Vec<String>, marks: &mut Vec<Vec<String>>) {
    if node.text_at(SECRET_SIGNATURE.0) == Some(SECRET_SIGNATURE.1) {
        // The plaintext is JSON, which for anything but a string is left to be decoded later.
        let unquote = |json: &str| serde_json::from_str(json).unwrap_or_else(|_| json.to_owned());
        *node =
            node.text_at("plaintext").map_or(Node::Null, |json| Node::Text(unquote(json).into()));
        return marks.push(path.clone());
    }
    let children: Vec<(String, &mut Node)> = match node {
        Node::Map(members) => {
            members.iter_mut().map(|(key, value)| (key.to_string(), value)).collect()
        }
        Node::List(items) => {
            items.iter_mut().enumerate().map(|(n, item)| (n.to_string(), item)).collect()
        }
        _ => return,
    };
    for (step, child) in children {
        path.push(step);
        unwrap_secrets(child, path, marks);
        path.pop();
    }
}
