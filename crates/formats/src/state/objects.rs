//! The real objects that a state tracks, and which of them another state would lose.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::{Header, NotAState};
use crate::address::{Address, InstanceKey};

/// An id that holds the value of an attribute named like this may be the secret itself.
/// Terraform 1.5 marks no attribute that only its provider calls sensitive.
const SECRET_NAMES: [&str; 6] = ["password", "secret", "token", "private", "result", "b64_"];

/// The managed objects of one state.
#[derive(Default)]
pub struct Objects {
    objects: Vec<Object>,
    sensitive: HashSet<String>,
}

struct Object {
    address: Address,
    deposed: bool,
    id: Option<String>,
    id_is_secret: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Forgotten {
    pub address: String,
    pub id: ForgottenId,
    /// The other state keeps a different object at this address.
    pub address_taken: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ForgottenId {
    Known(String),
    Withheld,
    Absent,
}

#[derive(Deserialize)]
struct Document<'a> {
    outputs: Option<HashMap<String, Output>>,
    #[serde(borrow)]
    resources: Option<Vec<Resource<'a>>>,
}

#[derive(Deserialize)]
struct Output {
    #[serde(default)]
    sensitive: bool,
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(default)]
    module: String,
    mode: String,
    #[serde(rename = "type")]
    resource_type: String,
    name: String,
    // Parsed one at a time, so that a large state never becomes a large tree.
    #[serde(borrow)]
    instances: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct Instance {
    index_key: Option<InstanceKey>,
    deposed: Option<String>,
    #[serde(alias = "attributes_flat")]
    attributes: Option<Map<String, Value>>,
    sensitive_attributes: Option<Vec<Value>>,
}

fn collect_strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) if !text.is_empty() => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| collect_strings(item, found)),
        Value::Object(fields) => fields.values().for_each(|item| collect_strings(item, found)),
        _ => {}
    }
}

impl Instance {
    fn strings_of(&self, wanted: impl Fn(&str) -> bool) -> Vec<&str> {
        let mut found = Vec::new();
        for (_, value) in self.attributes.iter().flatten().filter(|(name, _)| wanted(name)) {
            collect_strings(value, &mut found);
        }
        found
    }

    fn marked_strings(&self) -> Vec<&str> {
        let paths = self.sensitive_attributes.iter().flatten();
        let marked: HashSet<&str> = paths.filter_map(|path| path[0]["value"].as_str()).collect();
        self.strings_of(|name| marked.contains(name))
    }

    fn id(&self) -> Option<&str> {
        // The random provider writes "none" where the real id is the password.
        self.attributes.as_ref()?.get("id")?.as_str().filter(|id| !["", "none"].contains(id))
    }
}

impl Objects {
    /// `None` when the state is encrypted or not in format 4.
    pub fn read(state: &[u8]) -> Result<Option<Self>, NotAState> {
        if Header::read(state)?.resources.is_none() {
            return Ok(None);
        }
        let document: Document = serde_json::from_slice(state)?;
        let mut read = Self::default();
        let mut outputs = Vec::new();
        for (_, output) in document.outputs.iter().flatten().filter(|(_, out)| out.sensitive) {
            collect_strings(&output.value, &mut outputs);
        }
        read.sensitive.extend(outputs.into_iter().map(String::from));
        for resource in document.resources.iter().flatten() {
            for instance in resource.instances.iter().flatten() {
                read.add(resource, &serde_json::from_str(instance.get())?);
            }
        }
        Ok(Some(read))
    }

    fn add(&mut self, resource: &Resource, instance: &Instance) {
        let mut secrets = instance.marked_strings();
        self.sensitive.extend(secrets.iter().copied().map(String::from));
        if resource.mode != "managed" {
            return;
        }
        secrets.extend(instance.strings_of(|name| SECRET_NAMES.iter().any(|s| name.contains(s))));
        let id = instance.id();
        self.objects.push(Object {
            address: Address {
                module: resource.module.clone(),
                resource_type: resource.resource_type.clone(),
                name: resource.name.clone(),
                key: instance.index_key.clone(),
            },
            deposed: instance.deposed.is_some(),
            id_is_secret: id.is_some_and(|id| secrets.iter().any(|secret| id.contains(secret))),
            id: id.map(String::from),
        });
    }

    fn places(&self) -> HashSet<(&Address, &Option<String>)> {
        self.objects.iter().map(|object| (&object.address, &object.id)).collect()
    }

    /// The objects of this state that `next` does not track, at their address or at another.
    pub fn forgotten_by(&self, next: &Self) -> Vec<Forgotten> {
        let (here, there) = (self.places(), next.places());
        let moved: HashSet<(&String, &String)> = there
            .difference(&here)
            .filter_map(|(address, id)| Some((&address.resource_type, id.as_ref()?)))
            .collect();
        let taken: HashSet<&Address> =
            next.objects.iter().filter(|object| !object.deposed).map(|o| &o.address).collect();
        let kept = |Object { address, id, .. }: &Object| {
            there.contains(&(address, id))
                || id.as_ref().is_some_and(|id| moved.contains(&(&address.resource_type, id)))
        };
        let is_sensitive = |id: &String| {
            self.sensitive
                .union(&next.sensitive)
                .any(|secret| id == secret || secret.len() > 5 && id.contains(secret))
        };
        let describe = |object: &Object| Forgotten {
            address: object.address.to_string(),
            address_taken: taken.contains(&object.address),
            id: match &object.id {
                None => ForgottenId::Absent,
                Some(id) if object.id_is_secret || is_sensitive(id) => ForgottenId::Withheld,
                Some(id) => ForgottenId::Known(id.clone()),
            },
        };
        self.objects.iter().filter(|object| !kept(object)).map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn objects(instances: &[(&str, Value)]) -> Objects {
        let resources: Vec<Value> = instances
            .iter()
            .map(|(name, one)| json!({"mode": "managed", "type": "t", "name": name, "instances": [one]}))
            .collect();
        let state = json!({"version": 4, "serial": 1, "lineage": "l", "resources": resources});
        Objects::read(state.to_string().as_bytes()).unwrap().unwrap()
    }

    fn with_id(id: &str) -> Value {
        json!({"attributes": {"id": id}})
    }

    #[test]
    fn new_and_replaced_objects_are_forgotten_but_moved_ones_are_not() {
        let keyed = json!({"index_key": "a\"${b}", "attributes": {"id": "4"}});
        let now = objects(&[
            ("same", with_id("1")),
            ("renamed", with_id("2")),
            ("replaced", with_id("3b")),
            ("new", keyed),
            ("twin", with_id("1")),
        ]);
        let then =
            objects(&[("same", with_id("1")), ("old", with_id("2")), ("replaced", with_id("3a"))]);
        let forgotten = |address: &str, id: &str, address_taken| Forgotten {
            address: address.into(),
            id: ForgottenId::Known(id.into()),
            address_taken,
        };
        assert_eq!(
            now.forgotten_by(&then),
            [
                forgotten("t.replaced", "3b", true),
                forgotten(r#"t.new["a\"$${b}"]"#, "4", false),
                forgotten("t.twin", "1", false)
            ]
        );
    }

    #[test]
    fn an_id_that_may_be_a_secret_is_withheld() {
        let marked = json!({"attributes": {"id": "user:passw1", "key": "passw1"},
            "sensitive_attributes": [[{"type": "get_attr", "value": "key"}]]});
        let now = objects(&[
            ("marked", marked),
            ("copy", with_id("db://u:passw1@host")),
            ("unmarked", json!({"attributes": {"id": "pw2", "result": "pw2"}})),
            ("password", with_id("none")),
        ]);
        let ids: Vec<_> = now.forgotten_by(&Objects::default()).into_iter().map(|f| f.id).collect();
        use ForgottenId::{Absent, Withheld};
        assert_eq!(ids, [Withheld, Withheld, Withheld, Absent]);
    }
}
