//! A file per rule. Each has a page in `docs/rules/`, whose before and after are its fixtures.

mod apply_without_gate;
mod apply_without_plan;
mod azure_shared_key;
mod bad_ignore;
mod debug_log;
mod external_program;
pub mod found;
mod ignored_secret;
mod init_writable_lock;
mod literal_credentials;
mod local_state;
mod lock_hashes_changed;
mod lock_ignored;
mod lock_incomplete;
mod lock_missing;
mod lock_without_zh;
mod missing_id_token;
mod module_unpinned;
mod no_dedicated_key;
mod no_locking;
mod plan_artifact;
mod provider_unaudited;
mod provider_unbounded;
mod provisioner;
mod secret_in_state;
mod self_managed_backend;
mod shared_state;
mod source_not_allowed;
mod source_typo;
mod static_cloud_keys;
mod tracked_state;
mod unreadable;
mod workspace_unsupported;

use serde::Serialize;

use self::found::{Found, Severity};
use crate::source::Repository;

#[derive(Serialize)]
pub struct Rule {
    pub id: &'static str,
    /// Some findings are graded lower.
    pub severity: Severity,
    pub summary: &'static str,
    pub fix: &'static str,
    #[serde(skip)]
    pub(crate) check: fn(&Repository, &mut Found),
}

pub const ALL: &[&Rule] = &[
    &lock_missing::RULE,
    &lock_ignored::RULE,
    &lock_incomplete::RULE,
    &lock_without_zh::RULE,
    &lock_hashes_changed::RULE,
    &provider_unbounded::RULE,
    &module_unpinned::RULE,
    &source_not_allowed::RULE,
    &source_typo::RULE,
    &provider_unaudited::RULE,
    &provisioner::RULE,
    &external_program::RULE,
    &local_state::RULE,
    &no_locking::RULE,
    &no_dedicated_key::RULE,
    &literal_credentials::RULE,
    &azure_shared_key::RULE,
    &shared_state::RULE,
    &self_managed_backend::RULE,
    &tracked_state::RULE,
    &workspace_unsupported::RULE,
    &secret_in_state::RULE,
    &ignored_secret::RULE,
    &init_writable_lock::RULE,
    &apply_without_plan::RULE,
    &apply_without_gate::RULE,
    &plan_artifact::RULE,
    &static_cloud_keys::RULE,
    &missing_id_token::RULE,
    &debug_log::RULE,
    &unreadable::RULE,
    &bad_ignore::RULE,
];

pub fn named(id: &str) -> Option<&'static Rule> {
    ALL.iter().copied().find(|rule| rule.id == id)
}

/// Fails if the project file ignores a rule that does not exist.
pub fn require_known(repository: &Repository) -> Result<(), crate::FileError> {
    let Some(project) = &repository.project else { return Ok(()) };
    let unknown = project.settings.unknown_rule(|name| named(name).is_some());
    unknown.map_or(Ok(()), |error| Err(crate::FileError::new(&project.file, error)))
}
