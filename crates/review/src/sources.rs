//! What a review is made from.

use std::collections::BTreeMap;

use statekeep_api::Provider;
use statekeep_formats::conformance::Expectation;
use statekeep_formats::entry::Entry;
use statekeep_formats::plan;
use statekeep_formats::plan::config::Configuration;
use statekeep_formats::plan::{NotAPlan, Plan};
use statekeep_formats::state::NotAState;
use statekeep_scan::Catalog;
use statekeep_scan::mask::Memory;

pub struct Sources<'a> {
    pub plan: &'a Plan,
    pub configuration: &'a Configuration,
    pub expectation: &'a Expectation<'a>,
    /// Empty for a path with no state.
    pub stored: &'a [u8],
    pub providers: &'a [Provider],
    pub history: &'a History,
    pub catalog: &'a Catalog,
    /// What the path has hidden before.
    pub memory: &'a dyn Memory,
    /// Hidden values that upstreams' outputs have handed on.
    pub handed_on: &'a [String],
    pub fingerprints: &'a statekeep_seal::FingerprintKey,
}

/// A change with its entries before and after.
pub struct Step<'a> {
    pub change: &'a plan::Change<'a>,
    pub sides: [Option<Entry<'static>>; 2],
}

pub(super) fn unreadable(cause: NotAState) -> NotAPlan {
    NotAPlan::State("tfstate", cause)
}

/// What earlier runs of a path tell about a new plan.
pub struct History {
    /// Those of the last run that wrote.
    pub providers: Option<Vec<Provider>>,
    /// The fingerprints of the same run's variables and data sources, by name.
    pub inputs: BTreeMap<String, String>,
    /// What the runs since the last complete one did not get to create.
    pub uncreated: Vec<String>,
}
