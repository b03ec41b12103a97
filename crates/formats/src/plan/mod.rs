//! Saved plans: a zip of a protobuf message, two states, the lock file and the configuration.

mod archive;
mod change;
mod compare;
pub mod config;
pub mod drift;
mod entries;
pub mod inputs;
pub mod notes;
pub mod reads;
pub mod wire;

use std::collections::BTreeMap;

use prost::Message;

pub use self::change::{Action, Change, steps};
pub use self::entries::UNKNOWN;
use crate::lockfile;
use crate::lockfile::Locks;
use crate::not_a_state::NotAState;
use crate::state::Snapshot;
use crate::tree::Node;

const PREVIOUS: &str = "tfstate-prev";
/// What a plan's members may inflate to, where no other limit is set.
const MAX_SIZE: u64 = 1_500_000_000;
/// Settings of the http backend that say where a state goes, or as whom.
const PLACES_AND_CREDENTIALS: [&str; 7] = [
    "address",
    "lock_address",
    "unlock_address",
    "username",
    "password",
    "headers",
    "client_private_key_pem",
];

#[derive(Debug, thiserror::Error)]
pub enum NotAPlan {
    #[error("it is not a whole zip archive, as a saved plan is")]
    Archive,
    #[error("OpenTofu encrypted it")]
    Encrypted,
    #[error("it has no member `{0}`, so it is not a saved plan")]
    Missing(&'static str),
    #[error("it has two members of one name, which no client writes")]
    RepeatedMember,
    #[error("it inflates to more than the limit")]
    TooLarge,
    #[error("its member `{0}` is damaged")]
    Member(&'static str),
    #[error("it is a plan of format {0}, and this release reads 3")]
    Format(u64),
    #[error("its member `{0}` is not a state: {1}")]
    State(&'static str, NotAState),
}

pub struct Plan {
    pub(crate) message: wire::Plan,
    /// The state from which the apply starts.
    pub refreshed: String,
    /// The stored state as the client read it, with moves, upgrades and imports made.
    pub previous: String,
    files: BTreeMap<String, Vec<u8>>,
}

pub fn looks_like_a_zip(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04")
}

impl Plan {
    pub fn read(file: &[u8]) -> Result<Self, NotAPlan> {
        Self::read_within(file, MAX_SIZE)
    }

    pub fn read_within(file: &[u8], limit: u64) -> Result<Self, NotAPlan> {
        let mut plan = Self::read_members(file, limit, true)?;
        let previous = plan.files.remove(PREVIOUS).ok_or(NotAPlan::Missing(PREVIOUS))?;
        plan.previous = String::from_utf8(previous).map_err(|_| NotAPlan::Member(PREVIOUS))?;
        Ok(plan)
    }

    /// For a plan that was admitted, after which nothing needs `previous`; it is left empty.
    pub fn read_admitted(file: &[u8]) -> Result<Self, NotAPlan> {
        Self::read_members(file, MAX_SIZE, false)
    }

    fn read_members(file: &[u8], limit: u64, with_previous: bool) -> Result<Self, NotAPlan> {
        let wanted = |name: &str| {
            with_previous && name == PREVIOUS
                || ["tfplan", "tfstate", lockfile::FILE_NAME, config::MODULES].contains(&name)
                || name.starts_with(config::PREFIX)
        };
        let mut files = archive::members(file, limit, wanted)?;
        let mut take = |name| files.remove(name).ok_or(NotAPlan::Missing(name));
        let message =
            wire::Plan::decode(&*take("tfplan")?).map_err(|_| NotAPlan::Member("tfplan"))?;
        if message.format_version != 3 {
            return Err(NotAPlan::Format(message.format_version));
        }
        let refreshed =
            String::from_utf8(take("tfstate")?).map_err(|_| NotAPlan::Member("tfstate"))?;
        Ok(Self { refreshed, previous: String::new(), message, files })
    }

    pub fn refreshed_state(&self) -> Result<Snapshot<'_>, NotAPlan> {
        Snapshot::read(self.refreshed.as_bytes()).map_err(|cause| NotAPlan::State("tfstate", cause))
    }

    pub fn previous_state(&self) -> Result<Snapshot<'_>, NotAPlan> {
        Snapshot::read(self.previous.as_bytes())
            .map_err(|cause| NotAPlan::State("tfstate-prev", cause))
    }

    pub fn changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.message.resource_changes.iter().filter_map(Change::of_resource)
    }

    pub fn output_changes(&self) -> impl Iterator<Item = Change<'_>> {
        self.message.output_changes.iter().map(Change::of_output)
    }

    /// The new address of each instance that the plan moves, by its old one.
    pub fn moves(&self) -> BTreeMap<String, String> {
        let drift = self.message.drift.iter().filter_map(Change::of_resource);
        self.changes()
            .chain(drift)
            .filter_map(|it| Some((it.moved_from?, it.key.address)))
            .collect()
    }

    pub fn client_version(&self) -> &str {
        &self.message.client_version
    }

    pub fn is_partial(&self) -> bool {
        !self.message.targets.is_empty() || !self.message.excludes.is_empty()
    }

    /// `normal`, `destroy` or `refresh-only`.
    pub fn mode(&self) -> &'static str {
        match self.message.mode {
            1 => "destroy",
            2 => "refresh-only",
            _ => "normal",
        }
    }

    /// Whether it covers the whole root, and is for neither a destroy nor a refresh alone.
    pub fn is_full(&self) -> bool {
        !self.is_partial() && self.mode() == "normal"
    }

    /// Whether the client stopped at an error, and saved what it had so far.
    pub fn has_errored(&self) -> bool {
        self.message.errored
    }

    /// How many provider actions it invokes. They leave no trace in a state.
    pub fn provider_actions(&self) -> usize {
        self.message.actions.len()
    }

    pub fn locks(&self) -> Result<Locks, NotAPlan> {
        let text = self.files.get(lockfile::FILE_NAME).map_or(Ok(""), |file| str::from_utf8(file));
        text.ok()
            .and_then(|text| lockfile::read(text).ok())
            .ok_or(NotAPlan::Member(lockfile::FILE_NAME))
    }

    /// The backend's type, and a setting in the plan that would override the applier's.
    pub(crate) fn backend(&self) -> Result<(&str, Option<&'static str>), NotAPlan> {
        let Some(backend) = &self.message.backend else { return Ok(("", None)) };
        let config =
            backend.config.as_ref().map(|config| entries::tree(&config.msgpack)).transpose()?;
        let is_set = |name: &&str| {
            config.as_ref().and_then(|it| it.get(name)).is_some_and(|it| *it != Node::Null)
        };
        Ok((&backend.kind, PLACES_AND_CREDENTIALS.into_iter().find(is_set)))
    }

    /// Bytes that two plans share exactly when they would do the same. They hold secrets.
    pub fn canonical_changes(&self, configuration: &config::Configuration) -> Vec<u8> {
        let changes = self.changes().chain(self.output_changes()).filter(Change::does_something);
        let describe = |change: Change| {
            let Change { key, moved_from, provider, is_import, wire, .. } = change;
            let head =
                serde_json::json!([key.to_string(), moved_from, provider, is_import, wire.action]);
            let values = wire.values.iter().map(Message::encode_length_delimited_to_vec);
            [head.to_string().into_bytes()].into_iter().chain(values).flatten().collect()
        };
        let mut parts: Vec<Vec<u8>> = changes.map(describe).collect();
        parts.extend(
            configuration.provisioners.iter().map(|it| format!("{}{}", it.owner, it.source).into()),
        );
        parts.extend(
            self.message.actions.iter().chain(self.files.get(lockfile::FILE_NAME)).cloned(),
        );
        parts.sort();
        parts.concat()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, Write};

    use super::*;

    fn archive(names: &[&str]) -> Vec<u8> {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for name in names {
            zip.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(if *name == "tfplan" { b"\x08\x03" } else { br#"{"version":4}"# })
                .unwrap();
        }
        zip.finish().unwrap().into_inner()
    }

    #[test]
    fn a_damaged_or_doctored_archive_is_refused() {
        let whole = archive(&["tfplan", "tfstate", "tfstate-prev", "tfstatX"]);
        assert!(Plan::read(&whole).unwrap().entries().unwrap().is_empty());
        assert!(matches!(Plan::read(&whole[..whole.len() / 2]), Err(NotAPlan::Archive)));
        assert!(matches!(Plan::read(&archive(&["index.js"])), Err(NotAPlan::Missing("tfplan"))));
        assert!(matches!(Plan::read_within(&whole, 20), Err(NotAPlan::TooLarge)));
        let mut doubled = whole.clone();
        memchr::memmem::find_iter(&whole, b"tfstatX").for_each(|at| doubled[at + 6] = b'e');
        assert!(matches!(Plan::read(&doubled), Err(NotAPlan::RepeatedMember)));
    }
}
