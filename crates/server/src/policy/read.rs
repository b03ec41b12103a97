//! The policy's part of the configuration file.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use statekeep_formats::hcl::{Attribute, Block, Error};

use super::{ClaimGrant, Issuer, Person, Policy, Protection, Retention};

const MAX_NAME: usize = 64;

pub fn name(block: &mut Block) -> Result<String, Error> {
    let name = block.take_label()?;
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    if (1..=MAX_NAME).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(name);
    }
    Err(block.error(format!("a name is 1 to {MAX_NAME} letters, digits, `.`, `_`, `-` or `@`")))
}

pub fn duration(attribute: &Attribute) -> Result<Duration, Error> {
    let duration = humantime::parse_duration(&attribute.text()?).ok();
    let duration = duration.filter(|duration| duration.as_secs() > 0);
    duration.ok_or_else(|| attribute.error("write a duration such as \"30m\" or \"8h\""))
}

pub(super) fn known_issuer(
    name: String,
    place: &Attribute,
    issuers: &[Issuer],
) -> Result<String, Error> {
    if issuers.iter().any(|issuer| issuer.name == name) {
        return Ok(name);
    }
    Err(place.error(format!("there is no `issuer \"{name}\"` block; add one, or correct the name")))
}

pub fn uniquely_named(file: &mut Block, kind: &'static str) -> Result<Vec<Block>, Error> {
    let (blocks, mut seen) = (file.take_blocks(kind), HashSet::new());
    match blocks.iter().find(|block| !seen.insert(&block.labels)) {
        Some(second) => Err(second.error(format!("a second `{kind}` of this name; rename one"))),
        None => Ok(blocks),
    }
}

impl Policy {
    pub fn read(file: &mut Block, folder: &Path) -> Result<Self, Error> {
        let mut policy = Self::default();
        for block in uniquely_named(file, "issuer")? {
            let clash = block.error("another `issuer` has this URL and audience; keep one");
            let issuer = Issuer::read(block, folder)?;
            let mut alike = policy.issuers.iter().filter(|other| other.url == issuer.url);
            if alike.any(|other| other.audiences.iter().any(|one| issuer.audiences.contains(one))) {
                return Err(clash);
            }
            policy.issuers.push(issuer);
        }
        for block in uniquely_named(file, "grant")? {
            policy.grants.push(ClaimGrant::read(block, &policy.issuers)?);
        }
        for block in uniquely_named(file, "person")? {
            policy.persons.push(Person::read(block, &policy.issuers, &policy.persons)?);
        }
        for block in file.take_blocks("protect") {
            policy.protect.push(Protection::read(block)?);
        }
        for block in file.take_blocks("retention") {
            policy.retention.push(Retention::read(block)?);
        }
        for (key, setting) in [
            ("max_break_glass", &mut policy.max_break_glass),
            ("plan_lock_timeout", &mut policy.plan_lock_timeout),
        ] {
            *setting = file.take_with(key, duration)?.unwrap_or(*setting);
        }
        Ok(policy)
    }
}
