//! `retention` blocks: how much history a path keeps. With none, it keeps all.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use statekeep_api::{Glob, StatePath};
use statekeep_formats::hcl::{Attribute, Block, Error};

use crate::Policy;
use crate::read::duration;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retention {
    pub paths: Glob,
    keep: Keep,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keep {
    /// The newest so many, and any that was current within this time. `None` keeps every version.
    pub versions: Option<(u64, Duration)>,
    /// `None` keeps a deleted state for ever.
    pub deleted_for: Option<Duration>,
}

impl Retention {
    pub fn read(mut block: Block) -> Result<Self, Error> {
        let paths = block.take_label()?.parse().map_err(|cause| block.error(format!("{cause}")))?;
        let count = block.take_with("keep_versions", Attribute::number)?;
        let time = block.take_with("keep_for", duration)?;
        let versions = (count.is_some() || time.is_some())
            .then(|| (count.unwrap_or(1).max(1), time.unwrap_or_default()));
        let keep = Keep { versions, deleted_for: block.take_with("deleted_for", duration)? };
        block.finish().map(|()| Self { paths, keep })
    }
}

impl Keep {
    fn most_generous(self, other: Self) -> Self {
        Self {
            versions: self.versions.zip(other.versions).map(|(a, b)| (a.0.max(b.0), a.1.max(b.1))),
            deleted_for: self.deleted_for.zip(other.deleted_for).map(|(a, b)| a.max(b)),
        }
    }
}

impl Policy {
    /// Where several blocks match, whatever any of them keeps stays.
    pub fn keep(&self, path: &StatePath) -> Option<Keep> {
        let matching = self.retention.iter().filter(|retention| retention.paths.matches(path));
        matching.map(|retention| retention.keep).reduce(Keep::most_generous)
    }

    /// Hourly, or as often as the shortest time that is set.
    pub fn retention_interval(&self) -> Duration {
        let times = self
            .retention
            .iter()
            .flat_map(|it| [it.keep.versions.map(|(_, time)| time), it.keep.deleted_for]);
        let delays = self.protect.iter().map(|protection| protection.rules.delete_delay);
        times
            .flatten()
            .chain(delays)
            .filter(|time| !time.is_zero())
            .fold(Duration::from_secs(3600), Duration::min)
    }
}
