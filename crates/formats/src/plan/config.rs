//! What only a plan's copy of the configuration shows: provisioners, ephemeral variables,
//! outputs and state encryption.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Plan;
use crate::hcl::{self, Block};

pub(super) const MODULES: &str = "tfconfig/modules.json";
pub(super) const PREFIX: &str = "tfconfig/m-";

#[derive(Default)]
pub struct Configuration {
    pub provisioners: Vec<Provisioner>,
    /// Those of the root that have no default, and so must be given again at the apply.
    pub ephemeral_variables: BTreeSet<String>,
    /// The root's variables that set `sensitive`. A plan holds their values with no mark.
    pub sensitive_variables: BTreeSet<String>,
    /// The root's.
    pub outputs: BTreeSet<String>,
    /// Those that set `sensitive`, and whether all their blocks set it to true.
    sensitive_outputs: BTreeMap<String, bool>,
    pub encrypts_state: bool,
    /// Files that could not be parsed, and so may hold anything.
    pub unread: Vec<String>,
}

/// An item of a client's `modules.json`, and of a plan's copy.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Module {
    key: String,
    pub source: String,
    pub version: String,
    /// What `path.module` gives; relative to the root unless `TF_DATA_DIR` is not.
    pub dir: String,
    #[serde(flatten)]
    others: BTreeMap<String, serde::de::IgnoredAny>,
}

impl Module {
    /// Empty if a client could read it otherwise: a key is repeated, or a field is in another case.
    pub fn by_key(all: Vec<Self>) -> BTreeMap<String, Self> {
        let is_respelt = |name: &String| {
            !name.is_ascii() || ["key", "source", "version", "dir"].contains(&&*name.to_lowercase())
        };
        let count = all.len();
        let plain = all.into_iter().filter(|it| !it.others.keys().any(is_respelt));
        let modules: BTreeMap<_, _> = plain.map(|it| (it.key.clone(), it)).collect();
        if modules.len() == count { modules } else { BTreeMap::new() }
    }
}

pub struct Provisioner {
    /// The names of the module calls and then type and name, with dots and with no keys. It stops
    /// short for a `removed` block, whose provisioner may be for anything in its module.
    pub owner: String,
    pub kind: String,
    pub on_destroy: bool,
    /// Its source, which may hold a secret.
    pub source: String,
}

impl Plan {
    /// Each file's module, name and content.
    pub fn configuration_files(&self) -> impl Iterator<Item = (&str, &str, &[u8])> {
        self.files.iter().filter_map(|(name, content)| {
            let (module, file) = name.strip_prefix(PREFIX)?.split_once('/')?;
            Some((module, file, &content[..]))
        })
    }

    /// Its modules by their keys, which are the names of the calls with dots.
    pub fn modules(&self) -> BTreeMap<String, Module> {
        let listed = self.files.get(MODULES).and_then(|text| serde_json::from_slice(text).ok());
        Module::by_key(listed.unwrap_or_default())
    }

    /// Whether a value may come out otherwise in another folder or under another user.
    pub fn depends_on_runner(&self) -> bool {
        let has = |code: &[u8], word: &str| memchr::memmem::find(code, word.as_bytes()).is_some();
        self.configuration_files().any(|(.., code)| {
            ["abspath", "path.cwd", "pathexpand"].iter().any(|word| has(code, word))
        })
    }

    pub fn configuration(&self) -> Configuration {
        let mut found = Configuration::default();
        for (module, file, content) in self.configuration_files() {
            let prefix = if module.is_empty() { String::new() } else { format!("{module}.") };
            let text = crate::text::decode(content).ok();
            let read = text.and_then(|text| match file.ends_with(".json") {
                true => found.add_json(&prefix, &text),
                false => found.add_hcl(&prefix, &text),
            });
            if read.is_none() {
                found.unread.push(format!("{module}/{file}").trim_start_matches('/').into());
            }
        }
        found
    }
}

impl Configuration {
    /// A plan calls an output sensitive if it is so before or after, so only the code can tell.
    pub fn keeps_sensitive(&self, output: &str) -> bool {
        self.sensitive_outputs.get(output) == Some(&true)
    }

    fn note_output(&mut self, name: &str, is_sensitive: bool) {
        *self.sensitive_outputs.entry(name.into()).or_insert(true) &= is_sensitive;
    }

    fn add_hcl(&mut self, prefix: &str, text: &str) -> Option<()> {
        // Most files have none of these, and the parser is the slow part.
        let has_any =
            ["provisioner", "ephemeral", "encryption"].iter().any(|word| text.contains(word));
        if !(has_any
            || prefix.is_empty() && (text.contains("output") || text.contains("sensitive")))
        {
            return Some(());
        }
        let is = |block: &Block, name, word| block.peek(name).is_some_and(|it| it.is_word(word));
        for block in hcl::parse_code(text).ok()?.blocks() {
            let name = block.labels.join(".");
            let is_needed = is(block, "ephemeral", "true") && block.peek("default").is_none();
            if block.kind == "variable" && prefix.is_empty() && is_needed {
                self.ephemeral_variables.insert(name.clone());
            }
            let is_sensitive = block.peek("sensitive").is_some_and(|it| !it.is_word("false"));
            if block.kind == "variable" && prefix.is_empty() && is_sensitive {
                self.sensitive_variables.insert(name.clone());
            }
            if block.kind == "output" && prefix.is_empty() {
                self.outputs.insert(name.clone());
                block
                    .peek("sensitive")
                    .inspect(|flag| self.note_output(&name, flag.is_word("true")));
            }
            let encryption = block
                .blocks()
                .iter()
                .filter(|it| block.kind == "terraform" && it.kind == "encryption");
            self.encrypts_state |= encryption.flat_map(Block::blocks).any(|it| it.kind == "state");
            for inner in block.blocks().iter().filter(|inner| inner.kind == "provisioner") {
                self.provisioners.push(Provisioner {
                    owner: format!("{prefix}{name}"),
                    kind: inner.labels.concat(),
                    on_destroy: is(inner, "when", "destroy"),
                    source: text.get(inner.span.clone())?.into(),
                });
            }
        }
        Some(())
    }

    fn add_json(&mut self, prefix: &str, text: &str) -> Option<()> {
        let file: crate::tree::Node = serde_json::from_str(text).ok()?;
        let named =
            |node, wanted| members(node).into_iter().filter(move |(name, _)| *name == wanted);
        let outputs = named(&file, "output").flat_map(|(_, all)| members(all));
        for (name, body) in outputs.filter(|_| prefix.is_empty()) {
            self.outputs.insert(name.into());
            for (_, flag) in named(body, "sensitive") {
                self.note_output(
                    name,
                    matches!(flag, crate::tree::Node::Scalar(it) if it == "true"),
                );
            }
        }
        let variables = named(&file, "variable").flat_map(|(_, all)| members(all));
        let sensitive =
            variables.filter(|(_, body)| prefix.is_empty() && named(body, "sensitive").count() > 0);
        self.sensitive_variables.extend(sensitive.map(|(name, _)| name.into()));
        let mut owners: Vec<_> =
            named(&file, "removed").map(|(_, body)| (String::new(), body)).collect();
        for (kind, resources) in named(&file, "resource").flat_map(|(_, kinds)| members(kinds)) {
            owners.extend(
                members(resources).into_iter().map(|(name, body)| (format!("{kind}.{name}"), body)),
            );
        }
        for (name, body) in owners {
            for (kind, settings) in named(body, "provisioner").flat_map(|(_, all)| members(all)) {
                let blocks = if settings.items().is_empty() {
                    std::slice::from_ref(settings)
                } else {
                    settings.items()
                };
                for block in blocks {
                    let mut source = Vec::new();
                    block.leaves(&mut Vec::new(), &mut |_, leaf| source.extend(leaf.text()));
                    self.provisioners.push(Provisioner {
                        owner: format!("{prefix}{name}"),
                        kind: kind.into(),
                        on_destroy: block.text_at("when") == Some("destroy"),
                        source: Value::from(source).to_string(),
                    });
                }
            }
        }
        Some(())
    }
}

/// In JSON syntax any level may be a list of objects, and a name may repeat.
fn members<'n>(node: &'n crate::tree::Node<'n>) -> Vec<(&'n str, &'n crate::tree::Node<'n>)> {
    let own = node.members().iter().map(|(name, value)| (&**name, value));
    own.chain(node.items().iter().flat_map(members)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn provisioners_are_found_in_both_syntaxes() {
        let mut found = Configuration::default();
        let native = "resource \"t\" \"a\" {\n provisioner \"local-exec\" { when = destroy }\n}\n\
                      variable \"v\" { ephemeral = true }";
        let json = r#"{"resource": {"t": {"b": {}}}, "resource": [{"t": {"c": {"provisioner": [{"file": {}}]}}}]}"#;
        found.add_hcl("", native).and_then(|()| found.add_json("m.", json)).unwrap();
        let listed = found.provisioners.iter().map(|it| (&*it.owner, &*it.kind, it.on_destroy));
        assert!(listed.eq([("t.a", "local-exec", true), ("m.t.c", "file", false)]));
        assert!(found.ephemeral_variables.contains("v"));
        assert!(found.add_hcl("", "provisioner {").is_none());
    }
}
