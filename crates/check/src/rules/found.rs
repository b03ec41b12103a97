//! What a rule reports.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::source::{Place, Root};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
}

/// Where a rule puts what it finds.
pub struct Found {
    pub(crate) usual: Severity,
    pub(crate) all: BTreeSet<(Place, Severity, String)>,
}

impl Found {
    pub fn at(&mut self, place: Place, message: impl Into<String>) {
        self.graded(self.usual, place, message);
    }

    pub fn graded(&mut self, severity: Severity, place: Place, message: impl Into<String>) {
        self.all.insert((place, severity, message.into()));
    }

    /// About a root as a whole.
    pub fn in_root(&mut self, root: &Root, place: Place, message: impl Into<String>) {
        self.graded(if root.is_sample { Severity::Low } else { self.usual }, place, message);
    }
}
