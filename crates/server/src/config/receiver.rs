//! `alert` blocks: who is told of what.

use std::path::Path;

use statekeep_api::{Alert, AlertKind, Glob};
use statekeep_formats::hcl::{Attribute, Block, Error};
use statekeep_policy::name;

use crate::webhook::Webhook;
use crate::webhook::formats::Format;

#[derive(Clone)]
pub struct Receiver {
    pub name: String,
    pub hook: Webhook,
    pub format: Format,
    kinds: Option<Vec<AlertKind>>,
    paths: Option<Vec<Glob>>,
}

impl Receiver {
    pub fn read(mut block: Block, folder: &Path) -> Result<Self, Error> {
        let kinds = |list: &Attribute| {
            list.one_or_more()?
                .iter()
                .map(|kind| AlertKind::parse(kind).map_err(|cause| list.error(cause)))
                .collect()
        };
        let format = |format: &Attribute| {
            format
                .text()?
                .parse()
                .map_err(|_| format.error("write \"webhook\", \"slack\" or \"teams\""))
        };
        let receiver = Self {
            name: name(&mut block)?,
            hook: Webhook::read(&mut block, folder)?
                .ok_or_else(|| block.error("`alert` needs `url` or `url_file`"))?,
            format: block.take_with("format", format)?.unwrap_or(Format::Webhook),
            kinds: block.take_with("kinds", kinds)?,
            paths: block.take_with("paths", Attribute::parse_each)?,
        };
        block.finish().map(|()| receiver)
    }

    pub fn cursor(&self) -> String {
        format!("receiver:{}", self.name)
    }

    /// What concerns the whole server goes to those who follow every path.
    pub fn wants(&self, alert: &Alert) -> bool {
        let covers = |glob: &Glob| {
            alert.path.as_ref().map_or(glob.matches_everything(), |path| glob.matches(path))
        };
        self.kinds
            .as_ref()
            .map_or(alert.kind != AlertKind::PlanWaiting, |kinds| kinds.contains(&alert.kind))
            && self.paths.as_ref().is_none_or(|paths| paths.iter().any(covers))
    }
}
