//! A state of format 4 as a client will read it: every object by its key, with its JSON unparsed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::entries::marked_path;
use crate::address;
use crate::address::{Address, Key};
use crate::not_a_state::NotAState;
use crate::value::Value;

#[derive(Default)]
pub struct Snapshot<'a> {
    pub serial: i64,
    pub lineage: String,
    pub client_version: String,
    pub objects: BTreeMap<Key, Object<'a>>,
    pub outputs: BTreeMap<String, Output<'a>>,
    /// The source address of each provider that it names, with or without objects.
    pub providers: BTreeSet<String>,
}

#[derive(Clone)]
pub struct Object<'a> {
    /// Its address without the instance key.
    pub resource: String,
    pub is_data: bool,
    /// The provider configuration, without OpenTofu's instance key.
    pub provider: String,
    pub is_tainted: bool,
    pub schema_version: u64,
    fields: Fields<'a>,
}

pub struct Output<'a> {
    pub sensitive: bool,
    fields: Fields<'a>,
}

/// A JSON object's members. Go matches names whatever their case and lets the last one win, so a
/// name that it could take for another is refused: the client would see what the check did not.
#[derive(Clone)]
struct Fields<'a>(Vec<(&'a str, &'a RawValue)>);

/// An object with one member that is a list, which is read in the same pass.
struct Nested<'a, T> {
    fields: Fields<'a>,
    items: Vec<T>,
}

trait Item {
    /// The name of the list that it is in.
    const LIST: &str;
}

impl Item for Fields<'_> {
    const LIST: &'static str = "instances";
}

impl Item for Nested<'_, Fields<'_>> {
    const LIST: &'static str = "resources";
}

/// Has the list's name, unless all members are to stay unparsed.
struct FieldsVisitor<T>(Option<&'static str>, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for FieldsVisitor<T> {
    type Value = Nested<'de, T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        const MOST_FIELDS: usize = 64;
        let mut fields = Vec::<(&str, &RawValue)>::new();
        let mut items = Vec::new();
        while let Some(name) = map.next_key::<&str>()? {
            let is_plain = name.bytes().all(|byte| byte.is_ascii() && !byte.is_ascii_uppercase());
            if !is_plain || fields.len() == MOST_FIELDS || fields.iter().any(|(it, _)| *it == name)
            {
                return Err(A::Error::custom("a name is ambiguous"));
            }
            if Some(name) == self.0 {
                items = map.next_value::<Option<_>>()?.unwrap_or_default();
                fields.push((name, RawValue::NULL));
            } else {
                fields.push((name, map.next_value()?));
            }
        }
        Ok(Nested { fields: Fields(fields), items })
    }
}

impl<'de: 'a, 'a, T: Deserialize<'de> + Item> Deserialize<'de> for Nested<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(FieldsVisitor(Some(T::LIST), PhantomData))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer
            .deserialize_map(FieldsVisitor::<()>(None, PhantomData))
            .map(|object| object.fields)
    }
}

impl<'a> Fields<'a> {
    fn raw(&self, name: &str) -> &'a str {
        self.0.iter().find(|(it, _)| *it == name).map_or("null", |(_, value)| value.get())
    }

    fn get<T: Deserialize<'a> + Default>(&self, name: &'static str) -> Result<T, NotAState> {
        let value = serde_json::from_str::<Option<T>>(self.raw(name));
        value.map(Option::unwrap_or_default).map_err(|_| NotAState::Field(name))
    }

    fn agree(&self, other: &Self, name: &str) -> bool {
        let ours = self.raw(name);
        let theirs = other.raw(name);
        ours == theirs
            || Value::from_json(ours).is_some_and(|it| Some(it) == Value::from_json(theirs))
    }
}

/// `provider["registry.terraform.io/hashicorp/aws"].west` has the source between the quotes.
pub fn provider_source(configuration: &str) -> &str {
    let quoted = configuration.split_once("provider[\"").and_then(|(_, rest)| rest.split_once('"'));
    quoted.map_or(configuration, |(source, _)| source)
}

pub(crate) fn without_instance_key(configuration: &str) -> &str {
    let source = configuration.find("provider[").map_or(0, |start| start + "provider[".len());
    configuration[source..].find('[').map_or(configuration, |key| &configuration[..source + key])
}

impl<'a> Snapshot<'a> {
    pub fn read(text: &'a [u8]) -> Result<Self, NotAState> {
        let Nested::<Nested<Fields>> { fields: document, items: resources } =
            serde_json::from_slice(text)?;
        if document.raw("encrypted_data") != "null" {
            return Err(NotAState::Encrypted);
        }
        if document.raw("version") != "4" {
            return Err(NotAState::NotCurrent);
        }
        let mut snapshot = Self {
            serial: document.get("serial")?,
            lineage: document.get("lineage")?,
            client_version: document.get("terraform_version")?,
            ..Self::default()
        };
        for (name, fields) in document.get::<BTreeMap<String, Fields>>("outputs")? {
            if fields.raw("value") != "null" {
                snapshot
                    .outputs
                    .insert(name, Output { sensitive: fields.get("sensitive")?, fields });
            }
        }
        let mut seen = BTreeSet::new();
        for Nested { fields, items } in resources {
            // A second entry for a resource replaces the first one's provider.
            if !seen.insert(snapshot.add(&fields, items)?) {
                return Err(NotAState::Repeated);
            }
        }
        Ok(snapshot)
    }

    /// Returns the resource's address.
    fn add(
        &mut self,
        resource: &Fields<'a>,
        instances: Vec<Fields<'a>>,
    ) -> Result<String, NotAState> {
        let name = |field| {
            let name: String = resource.get(field)?;
            let is_odd =
                name.is_empty() || name.contains(|c: char| ".[\"".contains(c) || c.is_control());
            if is_odd { Err(NotAState::Field(field)) } else { Ok(name) }
        };
        let mode = match resource.raw("mode") {
            "\"managed\"" => "",
            "\"data\"" => "data.",
            _ => return Err(NotAState::Field("mode")),
        };
        let mut address = Address {
            module: address::canonical(&resource.get::<String>("module")?),
            resource_type: format!("{mode}{}", name("type")?),
            name: name("name")?,
            key: None,
        };
        let whole = address.to_string();
        let shared = resource.get::<String>("provider")?;
        let mut named = vec![shared.clone()];
        for fields in instances {
            address.key = fields.get("index_key")?;
            let own = fields.get::<Option<String>>("provider")?;
            named.extend(own.clone());
            let key = Key { address: address.to_string(), deposed: fields.get("deposed")? };
            // OpenTofu reads an instance's own provider, and Terraform only the resource's.
            if own.is_some() && !shared.is_empty() {
                return Err(NotAState::Field("provider"));
            }
            let object = Object {
                resource: whole.clone(),
                is_data: !mode.is_empty(),
                provider: without_instance_key(own.as_ref().unwrap_or(&shared)).into(),
                is_tainted: !fields.get::<String>("status")?.is_empty(),
                schema_version: fields.get("schema_version")?,
                fields,
            };
            if self.objects.insert(key, object).is_some() {
                return Err(NotAState::Repeated);
            }
        }
        let named = named.iter().filter(|provider| !provider.is_empty());
        self.providers.extend(named.map(|provider| provider_source(provider).into()));
        Ok(whole)
    }
}

impl Object<'_> {
    /// `None` when they are nested too deep to read.
    pub fn attributes(&self) -> Option<Value> {
        Value::from_json(self.fields.raw("attributes"))
    }

    pub fn has_attributes_of(&self, other: &Self) -> bool {
        ["attributes", "attributes_flat"].iter().all(|name| self.fields.agree(&other.fields, name))
    }

    /// All but what only the provider reads.
    pub fn is_like(&self, other: &Self) -> bool {
        (self.is_tainted, self.schema_version) == (other.is_tainted, other.schema_version)
            && self.has_attributes_of(other)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.is_like(other)
            && ["private", "identity"].iter().all(|name| self.fields.agree(&other.fields, name))
    }

    /// Whether it is destroyed in the same order.
    pub fn has_ordering_of(&self, other: &Self) -> bool {
        let ordering = |it: &Self| {
            let dependencies = it.fields.get::<BTreeSet<String>>("dependencies").ok();
            (dependencies, it.fields.get::<bool>("create_before_destroy").ok())
        };
        ordering(self) == ordering(other)
    }

    pub fn has_marks_of(&self, other: &Self) -> bool {
        let name = "sensitive_attributes";
        self.fields.raw(name) == other.fields.raw(name) || self.marks() == other.marks()
    }

    pub fn marks(&self) -> BTreeSet<Vec<String>> {
        let paths = self.fields.get::<Vec<serde_json::Value>>("sensitive_attributes");
        paths.iter().flatten().map(marked_path).collect()
    }
}

impl Output<'_> {
    pub fn value(&self) -> Option<Value> {
        let field = |name| Value::from_json(self.fields.raw(name));
        Some(Value::typed(field("type")?, field("value")?))
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.sensitive == other.sensitive
            && ["value", "type"].iter().all(|name| self.fields.agree(&other.fields, name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_client_could_read_another_way_is_refused() {
        let read = |resources: &str, more: &str| {
            let text = format!(r#"{{"version":4,"resources":[{resources}]{more}}}"#);
            Snapshot::read(text.as_bytes()).map(|snapshot| snapshot.objects.len())
        };
        let one = r#"{"mode":"managed","type":"t","name":"n","instances":[{"index_key":0}]}"#;
        assert_eq!(read(one, ""), Ok(1));
        assert!(
            read(one, r#","Resources":[]"#).is_err() && read(one, r#","resourceſ":[]"#).is_err()
        );
        assert!(read(one, r#","resources":[]"#).is_err());
        assert!(read(&one.replace("\"index", "\"Index"), "").is_err());
        assert_eq!(read(&format!("{one},{}", one.replace('0', "1")), ""), Err(NotAState::Repeated));
        assert_eq!(read(&one.replace("\"n\"", "\"n[0]\""), ""), Err(NotAState::Field("name")));
    }

    #[test]
    fn a_provider_configuration_has_a_source_and_may_have_a_key() {
        let keyed = r#"module.a.provider["registry.opentofu.org/hashicorp/aws"].by_region["eu"]"#;
        assert_eq!(provider_source(keyed), "registry.opentofu.org/hashicorp/aws");
        assert_eq!(without_instance_key(keyed), keyed.strip_suffix(r#"["eu"]"#).unwrap());
    }
}
