//! The outputs of other states that a plan has read, and will not read again at its apply.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{NotAPlan, Plan};
use crate::address::{Resource, module_calls};
use crate::hcl::{self, Step};
use crate::state::Snapshot;
use crate::value::Value;

const DATA_SOURCE: &str = "terraform_remote_state";

/// `None` stands for all of them, present and future.
pub type Names = Option<BTreeSet<String>>;

pub struct RemoteRead {
    /// It may hold a password, and is empty for a backend that has none.
    pub url: String,
    /// The outputs that the code uses.
    pub names: Names,
    values: BTreeMap<String, Value>,
    defaults: BTreeMap<String, Value>,
}

/// The outputs among `names` that differ between two states.
pub fn changed_outputs(names: &Names, old: &Snapshot, new: &Snapshot) -> BTreeSet<String> {
    let differs = |name: &&String| match (old.outputs.get(*name), new.outputs.get(*name)) {
        (Some(old), Some(new)) => old.value().is_none_or(|value| Some(value) != new.value()),
        _ => true,
    };
    let all = old.outputs.keys().chain(new.outputs.keys());
    all.filter(|name| names.as_ref().is_none_or(|names| names.contains(*name)))
        .filter(differs)
        .cloned()
        .collect()
}

impl RemoteRead {
    /// Whether `upstream` would give the same values. Sensitive ones count only `with_sensitive`.
    pub fn agrees_with(&self, upstream: &Snapshot, with_sensitive: bool) -> bool {
        let agrees = |name: &String| match (upstream.outputs.get(name), self.values.get(name)) {
            (Some(output), _) if output.sensitive && !with_sensitive => true,
            (Some(output), Some(read)) => {
                output.value().is_some_and(|it| it.get("value") == Some(read))
            }
            (None, read) => read == self.defaults.get(name),
            (Some(_), None) => false,
        };
        match &self.names {
            Some(names) => names.iter().all(agrees),
            None => self.values.keys().chain(upstream.outputs.keys()).all(agrees),
        }
    }
}

/// The data source that a reference is to, and its output if it names one.
fn reference(steps: &[Step]) -> Option<(Option<&str>, Option<&str>)> {
    use Step::{Key, Name};
    let [Name(data), Name(kind), rest @ ..] = steps else { return None };
    if (&**data, &**kind) != ("data", DATA_SOURCE) {
        return None;
    }
    let [Name(source), rest @ ..] = rest else { return Some((None, None)) };
    let output = match rest {
        [Name(outputs), Name(name) | Key(name), ..]
        | [Key(_) | Step::Other, Name(outputs), Name(name) | Key(name), ..] => {
            Some(&**name).filter(|_| outputs == "outputs")
        }
        _ => None,
    };
    Some((Some(source), output))
}

impl Plan {
    /// The references in each module that has such a data source; `None` if some cannot be read.
    fn references_by_module(&self) -> BTreeMap<&str, Option<Vec<Vec<Step>>>> {
        let mut found = BTreeMap::new();
        for (module, file, content) in self.configuration_files() {
            if memchr::memmem::find(content, DATA_SOURCE.as_bytes()).is_none() {
                continue;
            }
            let text = crate::text::decode(content).ok().filter(|_| !file.ends_with(".json"));
            let all: &mut Option<Vec<_>> = found.entry(module).or_insert(Some(Vec::new()));
            match text.and_then(|text| hcl::parse_code(&text).ok()).zip(all.as_mut()) {
                Some((parsed, all)) => {
                    all.extend(parsed.traversals().into_iter().map(|(_, steps)| steps))
                }
                None => *all = None,
            }
        }
        found
    }

    pub fn remote_reads(&self) -> Result<Vec<RemoteRead>, NotAPlan> {
        let has = |text: &[u8]| memchr::memmem::find(text, DATA_SOURCE.as_bytes()).is_some();
        if !has(self.refreshed.as_bytes())
            && !self.configuration_files().any(|(.., code)| has(code))
        {
            return Ok(Vec::new());
        }
        let refreshed = self.refreshed_state()?;
        let deferred: HashSet<_> =
            self.changes().filter(|it| it.does_something()).map(|it| it.key).collect();
        let references = self.references_by_module();
        let mut reads = Vec::new();
        for (key, object) in
            refreshed.objects.iter().filter(|(key, it)| it.is_data && !deferred.contains(key))
        {
            let Resource { module, resource_type: DATA_SOURCE, name, .. } =
                Resource::of(&key.address)
            else {
                continue;
            };
            let attributes = object.attributes().ok_or(NotAPlan::Member("tfstate"))?;
            let members = |name| match attributes.get(name).and_then(|typed| typed.get("value")) {
                Some(Value::Map(members)) => members.clone(),
                _ => BTreeMap::new(),
            };
            let url = match members("config").remove("address") {
                Some(Value::Text(url)) => url,
                _ => String::new(),
            };
            let names = references.get(&*module_calls(module).join(".")).and_then(|all| {
                let uses = all.as_ref()?.iter().filter_map(|steps| reference(steps));
                uses.filter(|(source, _)| source.is_none_or(|it| it == name))
                    .map(|(_, output)| output.map(String::from))
                    .collect()
            });
            reads.push(RemoteRead {
                url,
                names,
                values: members("outputs"),
                defaults: members("defaults"),
            });
        }
        Ok(reads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reference_that_names_no_output_is_to_all() {
        for (expression, expected) in [
            ("NET.outputs.vpc.id", Some("vpc")),
            ("\"in ${NET.outputs[\"vpc\"]}\"", Some("vpc")),
            ("NET[each.key].outputs.vpc", Some("vpc")),
            ("NET[\"outputs\"].outputs.vpc", Some("vpc")),
            ("NET.outputs[var.name]", None),
            ("lookup(NET.outputs, \"vpc\")", None),
            ("[for it in NET : it.outputs.vpc]", None),
        ] {
            let text =
                format!("a = {}", expression.replace("NET", "data.terraform_remote_state.net"));
            let traversals = hcl::parse(&text).unwrap().traversals();
            let found: Vec<_> =
                traversals.iter().filter_map(|(_, steps)| reference(steps)).collect();
            assert_eq!(found, [(Some("net"), expected)], "{expression}");
        }
    }
}
