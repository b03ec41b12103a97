//! `.terraform.lock.hcl`: which providers a root runs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::hcl::{self, Attribute};

pub const FILE_NAME: &str = ".terraform.lock.hcl";
/// It is part of the client, and so has no entry.
pub const BUILT_IN: &str = "terraform.io/builtin/terraform";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Locked {
    pub version: String,
    /// A client runs a package that has any one of these.
    pub hashes: BTreeSet<String>,
}

/// By source address.
pub type Locks = BTreeMap<String, Locked>;

pub fn read(text: &str) -> Result<Locks, hcl::Error> {
    let mut locks = Locks::new();
    for mut block in hcl::parse(text)?.take_blocks("provider") {
        let source = block.take_label()?;
        let locked = Locked {
            version: block.require("version")?.text()?,
            hashes: block.take_with("hashes", Attribute::texts)?.into_iter().flatten().collect(),
        };
        if locks.insert(source, locked).is_some() {
            return Err(block.error("a second entry for one provider"));
        }
    }
    Ok(locks)
}
