//! Everything in a state that can hold a value.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{header, legacy};
use crate::address::{Address, InstanceKey};
use crate::entry::{Body, Entry, Kind, MOST_NAME_GROWTH};
use crate::marks::Marks;
use crate::not_a_state::NotAState;
use crate::tree::Node;
use crate::{address, pulumi};

#[derive(Deserialize)]
struct Document<'a> {
    version: Option<u64>,
    encrypted_data: Option<IgnoredAny>,
    #[serde(borrow)]
    outputs: Option<BTreeMap<String, Output<'a>>>,
    resources: Option<Vec<Resource<'a>>>,
    check_results: Option<&'a RawValue>,
    modules: Option<Vec<legacy::Module<'a>>>,
    #[serde(alias = "remote")]
    backend: Option<Backend<'a>>,
    #[serde(alias = "checkpoint")]
    deployment: Option<pulumi::Deployment<'a>>,
}

#[derive(Deserialize)]
pub(super) struct Output<'a> {
    #[serde(borrow)]
    pub value: Option<&'a RawValue>,
    pub sensitive: Option<bool>,
}

#[derive(Deserialize)]
struct Backend<'a> {
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    resource_type: String,
    name: String,
    #[serde(borrow)]
    instances: Option<Vec<Instance<'a>>>,
}

#[derive(Deserialize)]
struct Instance<'a> {
    index_key: Option<InstanceKey>,
    deposed: Option<String>,
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
    attributes_flat: Option<&'a RawValue>,
    sensitive_attributes: Option<Vec<Value>>,
    private: Option<Node<'a>>,
    identity: Option<Node<'a>>,
    status: Option<Node<'a>>,
}

/// Reads a state of format 1 to 4, a `.terraform/terraform.tfstate`, or a Pulumi stack export.
pub fn entries(text: &str) -> Result<Vec<Entry<'_>>, NotAState> {
    header::require_object(text.as_bytes())?;
    let document: Document = serde_json::from_str(text)?;
    if document.encrypted_data.is_some() {
        return Err(NotAState::Encrypted);
    }
    if let Some(deployment) = document.deployment {
        return Ok(deployment.entries());
    }
    match document.version {
        None => return Err(NotAState::Missing("version")),
        Some(1..=4) => {}
        Some(other) => return Err(NotAState::Format(other)),
    }
    let names = document.resources.iter().flatten().map(|it| {
        let name =
            it.module.as_ref().map_or(0, String::len) + it.resource_type.len() + it.name.len();
        name.saturating_mul(it.instances.as_ref().map_or(0, Vec::len))
    });
    if names.fold(0, usize::saturating_add) > text.len() * MOST_NAME_GROWTH {
        return Err(NotAState::LongNames);
    }
    let mut entries = Vec::new();
    for mut resource in document.resources.into_iter().flatten() {
        entries
            .extend(resource.instances.take().into_iter().flatten().map(|one| resource.entry(one)));
    }
    for module in document.modules.into_iter().flatten() {
        module.add_to(&mut entries)?;
    }
    entries.extend(
        document.outputs.into_iter().flatten().filter_map(|(name, output)| output.entry("", &name)),
    );
    if let Some(Backend { kind, config: Some(config) }) = document.backend {
        let address = format!("backend.{}", kind.unwrap_or_default());
        entries.push(Entry::new(address, Kind::Settings, "", Body::Json(config.get())));
    }
    if let Some(results) = document.check_results {
        entries.push(Entry::new(
            "check_results".into(),
            Kind::Settings,
            "",
            Body::Value(results.get()),
        ));
    }
    Ok(entries)
}

impl<'a> Output<'a> {
    pub fn entry(self, module_prefix: &str, name: &str) -> Option<Entry<'a>> {
        let entry = Entry::new(
            format!("{module_prefix}output.{name}"),
            Kind::Value,
            name,
            Body::Value(self.value?.get()),
        );
        Some(Entry { marks: Marks::whole_value(self.sensitive == Some(true)), ..entry })
    }
}

impl<'a> Resource<'a> {
    fn entry(&self, instance: Instance<'a>) -> Entry<'a> {
        let (kind, mode) =
            if self.mode == "data" { (Kind::Data, "data.") } else { (Kind::Managed, "") };
        let key = match &instance.index_key {
            Some(InstanceKey::Name(name)) => Some(Node::Text(Cow::from(name.clone()))),
            _ => None,
        };
        let address = Address {
            module: self.module.as_deref().map(address::canonical).unwrap_or_default(),
            resource_type: format!("{mode}{}", self.resource_type),
            name: self.name.clone(),
            key: instance.index_key,
        };
        let deposed = instance.deposed.map(|key| format!(" (deposed {key})")).unwrap_or_default();
        let body = match (instance.attributes, instance.attributes_flat) {
            (Some(attributes), _) => Body::Json(attributes.get()),
            (None, flat) => Body::Flat(flat.map_or("{}", RawValue::get)),
        };
        let extras = [
            ("private", instance.private),
            ("identity", instance.identity),
            ("status", instance.status),
            ("index_key", key),
        ];
        Entry {
            extras: extras.into_iter().filter_map(|(name, node)| Some((name, node?))).collect(),
            marks: instance.sensitive_attributes.iter().flatten().map(marked_path).collect(),
            resource_type: self.resource_type.clone(),
            module: address.module.clone(),
            ..Entry::new(format!("{address}{deposed}"), kind, &self.name, body)
        }
    }
}

/// A step into a set names the element by its whole value; the mark then covers the set.
pub(super) fn marked_path(steps: &Value) -> Vec<String> {
    let step = |step: &Value| match step["value"].get("value").unwrap_or(&step["value"]) {
        Value::String(key) => Some(key.clone()),
        Value::Number(index) => Some(index.to_string()),
        _ => None,
    };
    steps.as_array().into_iter().flatten().map_while(step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tree::path_text;

    /// Each text as `address path=text`, with `!` if it is marked.
    fn listing(state: &str) -> Vec<String> {
        let mut lines = Vec::new();
        for entry in entries(state).unwrap() {
            entry.attributes().unwrap().leaves(&mut Vec::new(), &mut |path, leaf| {
                let mark = if entry.marks.cover(path) { "!" } else { "" };
                lines.push(format!(
                    "{} {}={}{mark}",
                    entry.address,
                    path_text(path),
                    leaf.text().unwrap()
                ));
            });
        }
        lines
    }

    #[test]
    fn format_4() {
        let state = r#"{"version":4,"outputs":{"o":{"value":["a"],"sensitive":true}},"resources":[
            {"module":"module.m","mode":"data","type":"t","name":"n","instances":[{"index_key":"k",
             "attributes":{"in":{"value":{"a.b":"x","c":"y"}}},
             "sensitive_attributes":[[{"type":"get_attr","value":"in"},{"type":"index","value":{"value":"a.b"}}]]}]}]}"#;
        let address = r#"module.m.data.t.n["k"]"#;
        let expected = [r#"in.value["a.b"]=x!"#, "in.value.c=y", "index_key=k"]
            .map(|rest| format!("{address} {rest}"));
        assert_eq!(listing(state), [&expected[..], &["output.o value[0]=a!".into()]].concat());
    }

    #[test]
    fn formats_1_to_3_and_backend_settings() {
        let state = r#"{"version":3,"backend":{"type":"s3","config":{"secret_key":"k"}},"modules":[
            {"path":["root","m"],"outputs":{"old":"a","new":{"sensitive":true,"value":"b"}},"resources":{
             "t.n.1":{"type":"t","primary":{"attributes":{"tags":"","tags.Key":"c"}},"deposed":[{"attributes":{"id":"d"}}]}}}]}"#;
        let expected = [
            "module.m.t.n[1] tags=",
            "module.m.t.n[1] tags.Key=c",
            "module.m.t.n[1] (deposed 0) id=d",
            "module.m.output.new value=b!",
            "module.m.output.old value=a",
            "backend.s3 secret_key=k",
        ];
        assert_eq!(listing(state), expected);
    }

    #[test]
    fn pulumi_secrets_are_marked_in_clear_and_dropped_when_encrypted() {
        let export = r#"{"version":3,"deployment":{"resources":[{"urn":"urn:a::b","type":"t","outputs":{
            "open":{"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270","plaintext":"\"x\""},
            "shut":{"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270","ciphertext":"y"}}}]}}"#;
        assert_eq!(listing(export), ["urn:a::b outputs.open=x!"]);
    }

    #[test]
    fn what_cannot_be_read_says_why() {
        assert_eq!(entries(r#"{"encrypted_data":"AA"}"#).err(), Some(NotAState::Encrypted));
        assert_eq!(entries(r#"{"version":5}"#).err(), Some(NotAState::Format(5)));
        assert_eq!(entries(r#"{"name":"package"}"#).err(), Some(NotAState::Missing("version")));
    }
}
