//! The real objects that a state tracks, and which of them another state would lose.

use std::collections::HashSet;

use crate::entry::{Entry, Kind};
use crate::not_a_state::NotAState;
use crate::tree::Step;

#[derive(Debug, PartialEq, Eq)]
pub struct Forgotten {
    pub address: String,
    /// Not yet checked for being a secret, unless the state marks it as one.
    pub id: Option<String>,
    /// The other state keeps a different object at this address.
    pub address_taken: bool,
}

struct Object<'e> {
    address: &'e str,
    resource_type: &'e str,
    id: Option<String>,
    id_is_marked: bool,
}

fn objects<'e>(entries: &'e [Entry]) -> Result<Vec<Object<'e>>, NotAState> {
    let object = |entry: &'e Entry| {
        // The random provider writes "none" where the real id is the password.
        let id = entry
            .attributes()?
            .text_at("id")
            .filter(|id| !["", "none"].contains(id))
            .map(String::from);
        let id_is_marked = entry.marks.cover(&[Step::Key("id")]);
        Ok(Object {
            address: entry.instance_address(),
            resource_type: &entry.resource_type,
            id,
            id_is_marked,
        })
    };
    entries.iter().filter(|entry| entry.kind == Kind::Managed).map(object).collect()
}

fn places<'o>(objects: &'o [Object]) -> HashSet<(&'o str, &'o str, &'o Option<String>)> {
    objects.iter().map(|object| (object.address, object.resource_type, &object.id)).collect()
}

/// The objects of `current` that `next` does not track, at their address or at another.
pub fn forgotten(current: &[Entry], next: &[Entry]) -> Result<Vec<Forgotten>, NotAState> {
    let current = objects(current)?;
    let next = objects(next)?;
    let here = places(&current);
    let there = places(&next);
    let moved: HashSet<_> = there
        .difference(&here)
        .filter(|(.., id)| id.is_some())
        .map(|(_, kind, id)| (*kind, *id))
        .collect();
    let taken: HashSet<&str> = next.iter().map(|object| object.address).collect();
    let kept = |Object { address, resource_type, id, .. }: &Object| {
        there.contains(&(address, resource_type, id)) || moved.contains(&(resource_type, id))
    };
    let describe = |object: &Object| Forgotten {
        address: object.address.into(),
        id: object.id.clone().filter(|_| !object.id_is_marked),
        address_taken: taken.contains(object.address),
    };
    Ok(current.iter().filter(|object| !kept(object)).map(describe).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::state::entries;

    fn state(instances: &[(&str, Value)]) -> String {
        let resource = |(name, one): &(&str, Value)| json!({"mode": "managed", "type": "t", "name": name, "instances": [one]});
        json!({"version": 4, "resources": instances.iter().map(resource).collect::<Value>()})
            .to_string()
    }

    fn with_id(id: &str) -> Value {
        json!({"attributes": {"id": id}})
    }

    #[test]
    fn new_and_replaced_objects_are_forgotten_but_moved_ones_are_not() {
        let marked = json!({"attributes": {"id": "5"}, "sensitive_attributes": [[{"type": "get_attr", "value": "id"}]]});
        let now = state(&[
            ("same", with_id("1")),
            ("renamed", with_id("2")),
            ("replaced", with_id("3b")),
            ("new", json!({"index_key": "a\"${b}", "attributes": {"id": "4"}})),
            ("twin", with_id("1")),
            ("marked", marked),
            ("password", with_id("none")),
        ]);
        let then =
            state(&[("same", with_id("1")), ("old", with_id("2")), ("replaced", with_id("3a"))]);
        let expected = [
            ("t.replaced", Some("3b"), true),
            (r#"t.new["a\"$${b}"]"#, Some("4"), false),
            ("t.twin", Some("1"), false),
            ("t.marked", None, false),
            ("t.password", None, false),
        ]
        .map(|(address, id, address_taken)| Forgotten {
            address: address.into(),
            id: id.map(String::from),
            address_taken,
        });
        assert_eq!(forgotten(&entries(&now).unwrap(), &entries(&then).unwrap()).unwrap(), expected);
    }
}
