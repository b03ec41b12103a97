//! Addresses of resource instances, written as Terraform writes them.

use std::fmt;

use serde::Deserialize;

use crate::{hcl, json};

#[derive(Clone, Debug, Deserialize, PartialEq, Eq, Hash)]
#[serde(untagged)]
pub enum InstanceKey {
    Index(u64),
    Name(String),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// Such as `module.a["x"].module.b`; empty in the root module.
    pub module: String,
    pub resource_type: String,
    pub name: String,
    pub key: Option<InstanceKey>,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.module.is_empty() { "" } else { "." };
        let resource = format!("{}{dot}{}.{}", self.module, self.resource_type, self.name);
        // No client writes one, and an address must stay one line wherever it is put.
        f.write_str(&resource.replace(char::is_control, "?"))?;
        match &self.key {
            None => Ok(()),
            Some(InstanceKey::Index(index)) => write!(f, "[{index}]"),
            Some(InstanceKey::Name(name)) => write!(f, "[{}]", hcl::quote(name)),
        }
    }
}

/// What tells one object of a state from every other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub address: String,
    /// Empty for the current object.
    pub deposed: String,
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.deposed.as_str() {
            "" => f.write_str(&self.address),
            deposed => write!(f, "{} (deposed {deposed})", self.address),
        }
    }
}

/// The address with each key quoted as [`Address`] quotes it. Clients escape more characters.
pub fn canonical(address: &str) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for literal in json::strings(address) {
        if let Some(key) = hcl::unquote(&address[literal.clone()]) {
            text.extend([&address[copied..literal.start], &hcl::quote(&key)]);
            copied = literal.end;
        }
    }
    text + &address[copied..]
}

/// The parts of a resource instance's address, without its own key.
#[derive(Debug, PartialEq, Eq)]
pub struct Resource<'a> {
    pub module: &'a str,
    pub data: bool,
    pub ephemeral: bool,
    pub resource_type: &'a str,
    pub name: &'a str,
}

/// The address's dotted names, each with its offset and without its key. Keys may hold dots.
fn names(address: &str) -> Vec<(usize, &str)> {
    let mut starts = vec![0];
    let mut quoted = false;
    let mut escaped = false;
    for (at, c) in address.char_indices() {
        match c {
            _ if escaped => escaped = false,
            '\\' => escaped = quoted,
            '"' => quoted = !quoted,
            '.' if !quoted => starts.push(at + 1),
            _ => {}
        }
    }
    starts
        .into_iter()
        .map(|start| (start, address[start..].split(['.', '[']).next().unwrap_or_default()))
        .collect()
}

/// `["a", "b"]` for `module.a["x"].module.b`.
pub fn module_calls(module: &str) -> Vec<&str> {
    names(module).into_iter().skip(1).step_by(2).map(|(_, name)| name).collect()
}

/// An address as a user writes it, which may stand for many objects.
pub enum Target {
    Module(String),
    /// With no key it is the whole resource. A data source's type starts with `data.`.
    Resource(Address),
}

/// `name`, `name[0]` or `name["key"]`.
fn part(text: &str) -> Option<(&str, Option<InstanceKey>)> {
    let (name, key) = text.split_once('[').map_or((text, None), |(name, key)| (name, Some(key)));
    let key = match key.map(|key| key.strip_suffix(']')) {
        Some(Some(key)) if key.starts_with('"') => Some(InstanceKey::Name(hcl::unquote(key)?)),
        Some(key) => Some(InstanceKey::Index(key?.parse::<u32>().ok()?.into())),
        None => None,
    };
    hcl_edit::Ident::try_new(name).ok().map(|_| (name, key))
}

impl Target {
    pub fn parse(text: &str) -> Option<Self> {
        let text = canonical(text.trim());
        let starts: Vec<usize> =
            names(&text).into_iter().map(|(start, _)| start).chain([text.len() + 1]).collect();
        let parts: Vec<_> =
            starts.windows(2).map(|at| part(&text[at[0]..at[1] - 1])).collect::<Option<_>>()?;
        let mut rest = &parts[..];
        while let [("module", None), _, after @ ..] = rest {
            rest = after;
        }
        let module = text[..starts[parts.len() - rest.len()].saturating_sub(1)].to_owned();
        let (resource_type, (name, key)) = match rest {
            [] => return Some(Self::Module(module)),
            [("data", None), (kind, None), last] => (format!("data.{kind}"), last),
            [(kind, None), last] if *kind != "data" => (kind.to_string(), last),
            _ => return None,
        };
        Some(Self::Resource(Address {
            module,
            resource_type,
            name: name.to_string(),
            key: key.clone(),
        }))
    }

    pub fn holds(&self, address: &Address) -> bool {
        match self {
            Self::Module(module) => (address.module.strip_prefix(module))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '['])),
            Self::Resource(it) => {
                (&it.module, &it.resource_type, &it.name)
                    == (&address.module, &address.resource_type, &address.name)
                    && (it.key.is_none() || it.key == address.key)
            }
        }
    }
}

impl<'a> Resource<'a> {
    /// The address without the instance's own key.
    pub fn whole(address: &str) -> &str {
        names(address).last().map_or(address, |(start, name)| &address[..start + name.len()])
    }

    pub fn of(address: &'a str) -> Self {
        let names = names(address);
        let mut rest = &names[..];
        while let [(_, "module"), _, after @ ..] = rest {
            rest = after;
        }
        let module = address[..rest.first().map_or(0, |(start, _)| *start)].trim_end_matches('.');
        match *rest {
            [(_, mode), (_, resource_type), (_, name)] => Self {
                module,
                data: mode == "data",
                ephemeral: mode == "ephemeral",
                resource_type,
                name,
            },
            [(_, resource_type), (_, name)] => {
                Self { module, data: false, ephemeral: false, resource_type, name }
            }
            _ => Self { module, data: false, ephemeral: false, resource_type: "", name: "" },
        }
    }
}

/// OpenTofu renames the default registry in a state that Terraform wrote.
pub fn across_registries(provider: &str) -> String {
    provider.replace("registry.opentofu.org/", "registry.terraform.io/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_one_spelling() {
        for (written, key) in [(r"a\u00a0\U0001F600", "a\u{a0}😀"), (r#"$${\"\n"#, "${\"\n")] {
            let resource_type = "t".into();
            let name = "n".into();
            let key = Some(InstanceKey::Name(key.into()));
            let address = Address { module: String::new(), resource_type, name, key }.to_string();
            assert_eq!(canonical(&format!("t.n[\"{written}\"]")), address);
            assert_eq!(Resource::whole(&address), "t.n");
        }
    }

    #[test]
    fn dots_and_quotes_in_keys_do_not_split_an_address() {
        let module = r#"module.a["x.\"y"].module.b[0]"#;
        let expected =
            Resource { module, data: true, ephemeral: false, resource_type: "t", name: "n" };
        assert_eq!(Resource::of(&format!(r#"{module}.data.t.n["k.l"]"#)), expected);
        assert_eq!(module_calls(module), ["a", "b"]);
        assert_eq!(Resource::of("t.n"), Resource { module: "", data: false, ..expected });
    }
}
