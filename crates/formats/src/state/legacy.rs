//! States of formats 1 to 3, from before Terraform 0.12.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::entries::Output;
use crate::entry::{Body, Entry, Kind};
use crate::not_a_state::NotAState;

#[derive(Deserialize)]
pub(super) struct Module<'a> {
    path: Option<Vec<String>>,
    #[serde(borrow)]
    outputs: Option<BTreeMap<String, &'a RawValue>>,
    resources: Option<BTreeMap<String, Resource<'a>>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(borrow)]
    primary: Option<Instance<'a>>,
    #[serde(alias = "tainted")]
    deposed: Option<Vec<Instance<'a>>>,
}

#[derive(Deserialize)]
struct Instance<'a> {
    #[serde(borrow)]
    attributes: Option<&'a RawValue>,
}

impl<'a> Module<'a> {
    pub fn add_to(self, entries: &mut Vec<Entry<'a>>) -> Result<(), NotAState> {
        let prefix: String =
            self.path.iter().flatten().skip(1).map(|name| format!("module.{name}.")).collect();
        for (key, resource) in self.resources.into_iter().flatten() {
            let (kind, mode, rest) = key
                .strip_prefix("data.")
                .map_or((Kind::Managed, "", &*key), |rest| (Kind::Data, "data.", rest));
            let mut parts = rest.splitn(3, '.');
            let resource_type = parts.next().unwrap_or_default();
            let name = parts.next().unwrap_or_default();
            let index = parts.next().map(|index| format!("[{index}]")).unwrap_or_default();
            let deposed = resource
                .deposed
                .into_iter()
                .flatten()
                .enumerate()
                .map(|(n, one)| (format!(" (deposed {n})"), one));
            for (note, instance) in
                resource.primary.map(|one| (String::new(), one)).into_iter().chain(deposed)
            {
                let body = Body::Flat(instance.attributes.map_or("{}", RawValue::get));
                let entry = Entry::new(
                    format!("{prefix}{mode}{resource_type}.{name}{index}{note}"),
                    kind,
                    name,
                    body,
                );
                entries.push(Entry {
                    resource_type: resource_type.into(),
                    module: prefix.trim_end_matches('.').into(),
                    ..entry
                });
            }
        }
        for (name, json) in self.outputs.into_iter().flatten() {
            // In format 1 an output is a bare string.
            let output = match json.get().starts_with('{') {
                true => serde_json::from_str(json.get())?,
                false => Output { value: Some(json), sensitive: None },
            };
            entries.extend(output.entry(&prefix, &name));
        }
        Ok(())
    }
}
