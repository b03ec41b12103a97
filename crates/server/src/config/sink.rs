//! `audit_sink` blocks: where the audit log is sent.

use std::path::{Path, PathBuf};
use std::time::Duration;

use statekeep_error::Result;
use statekeep_formats::hcl;
use statekeep_formats::hcl::{Attribute, Block};
use statekeep_policy::{duration, name};

use crate::storage::Folder;
use crate::webhook::Webhook;

#[derive(Clone)]
pub struct Sink {
    pub name: String,
    pub target: Target,
    pub every: Duration,
}

#[derive(Clone)]
pub enum Target {
    File(PathBuf),
    Objects(Folder),
    Webhook(Webhook),
}

impl Sink {
    pub fn read(mut block: Block, folder: &Path) -> Result<Self, hcl::Error> {
        let name = name(&mut block)?;
        let objects = |to: &Attribute| match Folder::parse(&to.text()?, folder) {
            Ok(Folder::Local(_)) => {
                Err(to.error("write s3://, gs:// or az:// and a bucket; `file` takes a path"))
            }
            other => other.map(Target::Objects).map_err(|cause| to.error(cause.to_string())),
        };
        let targets = [
            block.take_with("file", |file| Ok(Target::File(folder.join(file.text()?))))?,
            block.take_with("to", objects)?,
            Webhook::read(&mut block, folder)?.map(Target::Webhook),
        ];
        let Ok([target]) = <[_; 1]>::try_from(Vec::from_iter(targets.into_iter().flatten())) else {
            return Err(block.error("give one of `file`, `to` and `url`"));
        };
        let every = block.take_with("every", duration)?.unwrap_or(Duration::from_secs(10));
        block.finish().map(|()| Self { name, target, every })
    }

    pub fn cursor(&self) -> String {
        format!("sink:{}", self.name)
    }
}
