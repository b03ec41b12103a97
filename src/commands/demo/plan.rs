//! The saved plan that a client would make to get from one example stack to another.

use std::io::{Cursor, Write};

use prost::Message;
use rmpv::Value as Packed;
use serde_json::{Value, json};
use statekeep_formats::lockfile;
use statekeep_formats::plan::notes::{Notes, Tree};
use statekeep_formats::plan::wire;

use super::stack::{PROVIDER, Resource, Stack};

const CREATE: i32 = 1;
const UPDATE: i32 = 3;
const DELETE: i32 = 5;
const REPLACE: i32 = 6;
const BLOCK_IS_GONE: i32 = 4;
/// A change to this attribute replaces its resource.
const FIXED: &str = "name";

fn packed(value: &Value) -> Packed {
    match value {
        Value::Null => Packed::Nil,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().unwrap_or_default().into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(packed).collect(),
        Value::Object(members) => Packed::Map(
            members.iter().map(|(name, value)| (name.as_str().into(), packed(value))).collect(),
        ),
    }
}

/// A new object's id is not known until the apply.
fn pack(attributes: &Value, is_new: bool) -> anyhow::Result<wire::Packed> {
    let mut object = packed(attributes);
    let mut msgpack = Vec::new();
    if let Packed::Map(members) = &mut object {
        let ids = members.iter_mut().filter(|(name, _)| is_new && name.as_str() == Some("id"));
        ids.for_each(|(_, id)| *id = Packed::Ext(0, vec![0]));
    }
    rmpv::encode::write_value(&mut msgpack, &object)?;
    Ok(wire::Packed { msgpack })
}

fn path(attribute: &str) -> wire::Path {
    wire::Path { steps: vec![wire::Step { attribute: Some(attribute.into()), key: None }] }
}

fn change(address: &str, sides: [Option<&Resource>; 2]) -> anyhow::Result<wire::ResourceChange> {
    let action = match sides.map(|side| side.map(|it| &it.attributes)) {
        [None, _] => CREATE,
        [_, None] => DELETE,
        [Some(before), Some(after)] if before[FIXED] != after[FIXED] => REPLACE,
        _ => UPDATE,
    };
    let [sensitive_before, sensitive_after] =
        sides.map(|side| side.iter().flat_map(|it| &it.sensitive).map(|name| path(name)).collect());
    let values = sides
        .iter()
        .zip([false, action != UPDATE])
        .filter_map(|(side, is_new)| Some(pack(&(*side)?.attributes, is_new)));
    Ok(wire::ResourceChange {
        address: address.into(),
        provider: format!("provider[\"{PROVIDER}\"]"),
        replace_paths: (action == REPLACE).then(|| path(FIXED)).into_iter().collect(),
        reason: if action == DELETE { BLOCK_IS_GONE } else { 0 },
        change: wire::Change {
            action,
            values: values.collect::<anyhow::Result<_>>()?,
            sensitive_before,
            sensitive_after,
            importing: None,
        },
        ..Default::default()
    })
}

pub fn between(before: &Stack, after: &Stack, commit: String) -> anyhow::Result<Vec<u8>> {
    let added = after.resources.iter().filter(|it| before.find(&it.address).is_none());
    let mut resource_changes = Vec::new();
    for Resource { address, .. } in before.resources.iter().chain(added) {
        let sides = [before.find(address), after.find(address)];
        if sides[0].map(|it| &it.attributes) != sides[1].map(|it| &it.attributes) {
            resource_changes.push(change(address, sides)?);
        }
    }
    let backend = wire::Backend { kind: "http".into(), config: Some(pack(&json!({}), false)?) };
    let message = wire::Plan {
        format_version: 3,
        client_version: Stack::CLIENT.into(),
        backend: Some(backend),
        resource_changes,
        ..Default::default()
    };
    let members = [
        ("tfplan", message.encode_to_vec()),
        ("tfstate", before.state().into()),
        ("tfstate-prev", before.state().into()),
        (
            lockfile::FILE_NAME,
            format!("provider \"{PROVIDER}\" {{\n  version = \"6.46.0\"\n}}\n").into(),
        ),
    ];
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        zip.start_file(name, zip::write::SimpleFileOptions::default())?;
        zip.write_all(&content)?;
    }
    let tree = Tree {
        commit: Some(commit),
        dirty: false,
        root: before.path.clone(),
        places: Vec::new(),
        files: Default::default(),
    };
    Ok(Notes { tree: Some(tree), ..Notes::default() }.add_to(zip.finish()?.into_inner())?)
}
