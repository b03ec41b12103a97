//! Which resources to forget, and the edit that does it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::bail;
use statekeep_check::evict::{Edit, Module};
use statekeep_formats::address::module_calls;
use statekeep_formats::entry::{Entry, Kind};
use statekeep_scan::{Catalog, Scan};

use super::client::Client;
use crate::output::{note, one_line};

pub struct Eviction<'e, 'a> {
    pub instances: Vec<&'e Entry<'a>>,
    pub edits: Vec<Edit>,
}

/// As in a `removed` block: with its module calls, and with no keys.
pub fn resource_address(entry: &Entry) -> String {
    let modules: String =
        module_calls(&entry.module).iter().map(|call| format!("module.{call}.")).collect();
    format!("{modules}{}.{}", entry.resource_type, entry.name)
}

pub fn shown(file: &Path) -> String {
    let here = Path::new(".").canonicalize().unwrap_or_default();
    one_line(&file.strip_prefix(here).unwrap_or(file).display().to_string())
}

/// `named` are resource addresses. With none, it takes every resource that only carries a secret.
pub fn choose<'e, 'a>(
    client: &Client,
    entries: &'e [Entry<'a>],
    scan: &Scan,
    named: &[String],
) -> anyhow::Result<Eviction<'e, 'a>> {
    let managed = || entries.iter().filter(|entry| entry.kind == Kind::Managed);
    if let Some(unknown) =
        named.iter().find(|name| !managed().any(|entry| resource_address(entry) == **name))
    {
        bail!(
            "the state has no resource {unknown}; write its address with no keys, as in module.app.random_password.db"
        );
    }
    let wanted: Vec<&Entry> = match named {
        [] => scan
            .hits
            .iter()
            .map(|hit| &entries[hit.entry])
            .filter(|entry| Catalog::is_carrier(entry))
            .collect(),
        _ => managed().filter(|entry| named.contains(&resource_address(entry))).collect(),
    };

    let mut folders: BTreeMap<Vec<&str>, Option<PathBuf>> = BTreeMap::new();
    for calls in managed().map(|entry| module_calls(&entry.module)).collect::<BTreeSet<_>>() {
        let folder = Module::locate(Path::new("."), &calls, client.is_opentofu)?;
        folders.insert(calls, folder);
    }
    let folder_of = |entry: &'e Entry| folders.get(&module_calls(&entry.module))?.as_ref();
    let in_module = |entry: &Entry| format!("{}.{}", entry.resource_type, entry.name);
    let mut by_folder = BTreeMap::<&PathBuf, BTreeSet<String>>::new();
    let mut remote = BTreeSet::new();
    for entry in wanted {
        match folder_of(entry) {
            Some(folder) => by_folder.entry(folder).or_default().insert(in_module(entry)),
            None => remote.insert(resource_address(entry)),
        };
    }
    for address in remote {
        note(format!(
            "{} stays: its module is not a local folder, so its code cannot be edited here.",
            one_line(&address)
        ));
    }

    let mut edits = Vec::new();
    let mut broken = String::new();
    for (folder, resources) in &by_folder {
        let module = Module::read(folder, client.is_opentofu)?;
        edits.extend(module.without(resources, client.has_removed_blocks));
        for reference in module.references_to(resources) {
            broken += &format!(
                "\n  {}:{} uses {}",
                shown(&reference.file),
                reference.line,
                reference.resource
            );
        }
    }
    if !broken.is_empty() {
        bail!(
            "these references would break, so nothing was changed:{broken}\nRemove them, feed them from an ephemeral \
             read into a write-only attribute, or choose other resources with --resource"
        );
    }
    // A module that is called twice is edited once, which takes the resource from both calls.
    let is_edited = |entry: &&'e Entry<'a>| {
        folder_of(entry)
            .and_then(|folder| by_folder.get(folder))
            .is_some_and(|names| names.contains(&in_module(entry)))
    };
    Ok(Eviction { instances: managed().filter(is_edited).collect(), edits })
}
