//! The `backup` block: where backups go, how often, and how long they stay.

use std::path::Path;
use std::time::Duration;

use statekeep_error::Result;
use statekeep_formats::hcl;
use statekeep_formats::hcl::{Attribute, Block};
use statekeep_policy::duration;

use crate::storage::Folder;

#[derive(Clone, Default)]
pub struct Schedule {
    /// Without it the server takes none itself, and only says when they are overdue.
    pub to: Option<Folder>,
    pub every: Option<Duration>,
    pub rehearse_every: Option<Duration>,
    pub keep: Option<u64>,
    pub keep_for: Option<Duration>,
}

#[derive(Clone, Copy)]
pub enum BackupTask {
    Backup,
    Rehearsal,
}

impl Schedule {
    pub fn read(mut block: Block, base: &Path) -> Result<Self, hcl::Error> {
        let folder = |to: &Attribute| {
            Folder::parse(&to.text()?, base).map_err(|cause| to.error(cause.to_string()))
        };
        let schedule = Self {
            to: block.take_with("to", folder)?,
            every: block.take_with("every", duration)?,
            rehearse_every: block.take_with("rehearse_every", duration)?,
            keep: block.take_with("keep", Attribute::number)?,
            keep_for: block.take_with("keep_for", duration)?,
        };
        if schedule.to.is_none() && (schedule.keep.is_some() || schedule.keep_for.is_some()) {
            return Err(block.error("the server removes only backups that it has stored; add `to`"));
        }
        block.finish().map(|()| schedule)
    }
}
