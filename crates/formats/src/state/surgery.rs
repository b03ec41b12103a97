//! `state rm`, `state mv` and `state replace-provider`, done without a client. Whatever is not
//! touched keeps its bytes.

use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use super::{Snapshot, provider_source};
use crate::address;
use crate::address::{Address, InstanceKey, Key, Target, across_registries};
use crate::not_a_state::NotAState;

type Members = IndexMap<String, Box<RawValue>>;

#[derive(Debug, thiserror::Error)]
pub enum Unfit {
    #[error("the stored state cannot be edited: {0}")]
    State(#[from] NotAState),
    #[error(
        "{0} is not the address of a module, resource or instance; write one as `terraform state list` does"
    )]
    Address(String),
    #[error("{0} is not a provider's source; write one as hashicorp/aws")]
    Source(String),
    #[error("the state has nothing at {0}; see `statekeep state search`")]
    Absent(String),
    #[error(
        "no resource in the state has the provider {0}; `terraform providers` lists those in use"
    )]
    UnusedProvider(String),
    #[error("the state has {0} already; move or remove that first")]
    Taken(String),
    #[error(
        "{0} cannot become {1}: move a module to a module, and a resource to one of its own type"
    )]
    Unlike(String, String),
    #[error("{0} has several instances, and {1} is one; name the instance to move")]
    Several(String, String),
    #[error("{0} would have instances of two provider configurations; move the whole resource")]
    Mixed(String),
}

impl From<serde_json::Error> for Unfit {
    fn from(error: serde_json::Error) -> Self {
        Self::State(error.into())
    }
}

pub enum Effect {
    Forgotten(Key),
    Moved {
        from: Key,
        to: Key,
    },
    /// With the source addresses before and after.
    Reassigned(Key, [String; 2]),
}

struct Instance {
    /// A data source's type starts with `data.`.
    address: Address,
    deposed: String,
    /// Its resource's members, apart from the instances.
    resource: Members,
    own: Members,
}

pub struct Surgery {
    document: Members,
    instances: Vec<Instance>,
    pub effects: Vec<Effect>,
}

fn get<T: DeserializeOwned + Default>(members: &Members, name: &str) -> Result<T, Unfit> {
    let text = members.get(name).map_or("null", |raw| raw.get());
    Ok(serde_json::from_str::<Option<T>>(text)?.unwrap_or_default())
}

fn set(members: &mut Members, name: &str, value: Option<impl Serialize>) -> Result<(), Unfit> {
    match value {
        Some(value) => members.insert(name.into(), to_raw_value(&value)?),
        None => members.shift_remove(name),
    };
    Ok(())
}

fn target(text: &str) -> Result<Target, Unfit> {
    Target::parse(text).ok_or_else(|| Unfit::Address(text.into()))
}

/// `HOST/NAMESPACE/TYPE`, with `host` where it names none. A client reads a state with any other
/// source as empty.
fn source(text: &str, host: &str) -> Result<String, Unfit> {
    let is_name = |part: &str| {
        part.split('-')
            .all(|word| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric()))
    };
    let is_host = |part: &str| {
        let (name, port) = part.split_once(':').unwrap_or((part, "443"));
        name.split('.').all(is_name) && port.parse::<u16>().is_ok()
    };
    let whole = if text.matches('/').count() == 1 { format!("{host}/{text}") } else { text.into() }
        .to_lowercase();
    match whole.split('/').collect::<Vec<_>>()[..] {
        [host, namespace, kind]
            if is_host(host)
                && (is_name(namespace) || namespace == "-")
                && is_name(kind)
                && !kind.starts_with("terraform-")
                && !kind.starts_with("opentofu-") =>
        {
            Ok(whole)
        }
        _ => Err(Unfit::Source(text.into())),
    }
}

impl Instance {
    fn key(&self) -> Key {
        Key { address: self.address.to_string(), deposed: self.deposed.clone() }
    }
}

impl Surgery {
    pub fn on(state: &[u8]) -> Result<Self, Unfit> {
        Snapshot::read(state)?;
        let document = serde_json::from_slice::<Members>(state)?;
        let mut instances = Vec::new();
        for mut resource in get::<Vec<Members>>(&document, "resources")? {
            let all: Vec<Members> = get(&resource, "instances")?;
            resource.shift_remove("instances");
            let mode = if get::<String>(&resource, "mode")? == "data" { "data." } else { "" };
            for own in all {
                let address = Address {
                    module: address::canonical(&get::<String>(&resource, "module")?),
                    resource_type: format!("{mode}{}", get::<String>(&resource, "type")?),
                    name: get(&resource, "name")?,
                    key: get(&own, "index_key")?,
                };
                instances.push(Instance {
                    address,
                    deposed: get(&own, "deposed")?,
                    resource: resource.clone(),
                    own,
                });
            }
        }
        Ok(Self { document, instances, effects: Vec::new() })
    }

    pub fn remove(&mut self, addresses: &[String]) -> Result<(), Unfit> {
        let mut is_chosen = vec![false; self.instances.len()];
        for text in addresses {
            let target = target(text)?;
            let mut found = false;
            for (instance, is_chosen) in self.instances.iter().zip(&mut is_chosen) {
                let holds = target.holds(&instance.address);
                (found, *is_chosen) = (found || holds, *is_chosen || holds);
            }
            found.then_some(()).ok_or_else(|| Unfit::Absent(text.clone()))?;
        }
        let mut is_chosen = is_chosen.into_iter();
        let removed = self.instances.extract_if(.., |_| is_chosen.next() == Some(true));
        self.effects.extend(removed.map(|it| Effect::Forgotten(it.key())));
        Ok(())
    }

    pub fn rename(&mut self, from_text: &str, to_text: &str) -> Result<(), Unfit> {
        let from = target(from_text)?;
        let to = target(to_text)?;
        let named = || (from_text.to_owned(), to_text.to_owned());
        let mut moves = Vec::new();
        for (index, Instance { address: old, .. }) in
            self.instances.iter().enumerate().filter(|(_, it)| from.holds(&it.address))
        {
            let (a, b) = named();
            let new = match (&from, &to) {
                (Target::Module(from), Target::Module(to)) => {
                    let rest = &old.module[from.len()..];
                    if rest.starts_with('[') && to.ends_with(']') {
                        return Err(Unfit::Several(a, b));
                    }
                    Address { module: format!("{to}{rest}"), ..old.clone() }
                }
                (Target::Resource(from), Target::Resource(to))
                    if from.resource_type == to.resource_type =>
                {
                    match (&from.key, &old.key, &to.key) {
                        (None, Some(_), Some(_)) => return Err(Unfit::Several(a, b)),
                        (None, Some(key), None) => Address { key: Some(key.clone()), ..to.clone() },
                        _ => to.clone(),
                    }
                }
                _ => return Err(Unfit::Unlike(a, b)),
            };
            moves.push((index, new));
        }
        let taken: std::collections::HashSet<&Address> =
            self.instances.iter().map(|it| &it.address).collect();
        if let Some((_, new)) = moves.iter().find(|(_, new)| taken.contains(new)) {
            return Err(Unfit::Taken(new.to_string()));
        }
        if moves.is_empty() {
            return Err(Unfit::Absent(from_text.into()));
        }
        for (index, new) in moves {
            let instance = &mut self.instances[index];
            set(&mut instance.resource, "module", Some(&new.module).filter(|it| !it.is_empty()))?;
            set(&mut instance.resource, "name", Some(&new.name))?;
            let key = new.key.as_ref().map(|key| match key {
                InstanceKey::Index(index) => serde_json::Value::from(*index),
                InstanceKey::Name(name) => name.as_str().into(),
            });
            set(&mut instance.own, "index_key", key)?;
            let from = instance.key();
            instance.address = new;
            self.effects.push(Effect::Moved { from, to: instance.key() });
        }
        Ok(())
    }

    /// A source with no host stands for either public registry, and stays on the one it is on.
    pub fn replace_provider(&mut self, from: &str, to: &str) -> Result<(), Unfit> {
        let wanted = source(from, "registry.terraform.io")?;
        let is_exact = from.matches('/').count() == 2;
        for instance in &mut self.instances {
            let key = instance.key();
            for members in [&mut instance.resource, &mut instance.own] {
                let configuration: String = get(members, "provider")?;
                let old = provider_source(&configuration);
                if old == wanted || !is_exact && across_registries(old) == wanted {
                    let host = if old.starts_with("registry.opentofu.org/") {
                        "registry.opentofu.org"
                    } else {
                        "registry.terraform.io"
                    };
                    let new = source(to, host)?;
                    set(members, "provider", Some(configuration.replacen(old, &new, 1)))?;
                    self.effects.push(Effect::Reassigned(key.clone(), [old.into(), new]));
                }
            }
        }
        if self.effects.is_empty() { Err(Unfit::UnusedProvider(from.into())) } else { Ok(()) }
    }

    /// The state, with its serial as it was.
    pub fn finish(&self) -> Result<Vec<u8>, Unfit> {
        #[derive(Serialize)]
        struct Resource<'a> {
            #[serde(flatten)]
            members: &'a Members,
            instances: Vec<&'a Members>,
        }
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Member<'a> {
            Kept(&'a RawValue),
            Resources(Vec<Resource<'a>>),
        }
        let mut resources = IndexMap::<String, Resource>::new();
        for Instance { address, resource: members, own, .. } in &self.instances {
            let whole = Address { key: None, ..address.clone() }.to_string();
            let resource = resources
                .entry(whole.clone())
                .or_insert(Resource { members, instances: Vec::new() });
            if get::<String>(resource.members, "provider")? != get::<String>(members, "provider")? {
                return Err(Unfit::Mixed(whole));
            }
            resource.instances.push(own);
        }
        let mut document: IndexMap<&str, Member> =
            self.document.iter().map(|(name, raw)| (&**name, Member::Kept(raw))).collect();
        document.insert("resources", Member::Resources(resources.into_values().collect()));
        let state = [serde_json::to_vec_pretty(&document)?, b"\n".into()].concat();
        Snapshot::read(&state)?;
        Ok(state)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STATE: &str = r#"{"version":4,"resources":[
        {"mode":"managed","type":"t","name":"one","provider":"provider[\"registry.opentofu.org/a/p\"].x",
         "instances":[{"attributes":{"n":123456789012345678901234567890.10}},{"deposed":"00"}]},
        {"mode":"managed","type":"t","name":"many","instances":[{"index_key":0},{"index_key":1}]},
        {"module":"module.m[\"k\"]","mode":"data","type":"t","name":"d","instances":[{}]},
        {"module":"module.mm","mode":"managed","type":"t","name":"r","instances":[{}]}]}"#;

    /// The keys that are new or gone, or the error.
    fn outcome(line: &str) -> String {
        let mut surgery = Surgery::on(STATE.as_bytes()).unwrap();
        let done = match line.split(' ').collect::<Vec<_>>()[..] {
            ["mv", from, to] => surgery.rename(from, to),
            ["provider", from, to] => surgery.replace_provider(from, to),
            ref words => {
                surgery.remove(&words[1..].iter().map(|it| it.to_string()).collect::<Vec<_>>())
            }
        };
        let state = match done.and_then(|()| surgery.finish()) {
            Ok(state) => String::from_utf8(state).unwrap(),
            Err(error) => return error.to_string(),
        };
        assert!(line.contains("rm t.one") || state.contains("123456789012345678901234567890.10"));
        let [old, new] = [STATE, &state].map(|text| Snapshot::read(text.as_bytes()).unwrap());
        let only = |a: &Snapshot, b: &Snapshot, sign| {
            a.objects
                .keys()
                .filter(|key| !b.objects.contains_key(key))
                .map(|key| format!("{sign}{key} "))
                .collect::<String>()
        };
        only(&old, &new, '-')
            + &only(&new, &old, '+')
            + &new.providers.difference(&old.providers).cloned().collect::<String>()
    }

    #[test]
    fn edits_take_what_their_address_holds() {
        for (line, expected) in [
            ("rm t.one t.many[1]", "-t.many[1] -t.one -t.one (deposed 00) "),
            ("rm module.m", "-module.m[\"k\"].data.t.d "),
            (
                "mv t.many module.n[0].t.few",
                "-t.many[0] -t.many[1] +module.n[0].t.few[0] +module.n[0].t.few[1] ",
            ),
            ("mv t.many[1] t.single", "-t.many[1] +t.single "),
            (
                "mv t.one t.one[\"a.b\"]",
                "-t.one -t.one (deposed 00) +t.one[\"a.b\"] +t.one[\"a.b\"] (deposed 00) ",
            ),
            ("mv module.m module.n", "-module.m[\"k\"].data.t.d +module.n[\"k\"].data.t.d "),
            ("provider a/p b/q", "registry.opentofu.org/b/q"),
        ] {
            assert_eq!(outcome(line), expected);
        }
        for (line, cause) in [
            ("rm t.many t.absent", "has nothing at t.absent"),
            ("rm t.many[", "is not the address"),
            ("mv t.many[0] t.many[1]", "has t.many[1] already"),
            ("mv t.many t.x[0]", "has several instances"),
            ("mv module.m module.n[0]", "has several instances"),
            ("mv t.one u.one", "cannot become"),
            ("mv t.one t.many[2]", "two provider configurations"),
            ("provider a/p a/terraform-provider-p", "is not a provider's source"),
            ("provider a/p a/p_q", "is not a provider's source"),
            ("mv t.one t.one[9999999999999999999]", "is not the address"),
            ("mv t.one t.9", "is not the address"),
            ("provider a/p \"]", "is not a provider's source"),
        ] {
            assert!(outcome(line).contains(cause), "{line}: {}", outcome(line));
        }
    }
}
