//! The policy's part of the configuration file.

use statekeep_formats::hcl::{Block, Error};

use crate::grant::ClaimGrant;
use crate::issuer::Issuer;
use crate::person::Person;
use crate::protect::Protection;
use crate::read::{duration, uniquely_named};
use crate::retention::Retention;
use crate::{Policy, issuer};

impl Policy {
    pub fn read(file: &mut Block, content: issuer::FileContent) -> Result<Self, Error> {
        let mut policy = Self::default();
        for block in uniquely_named(file, "issuer")? {
            let clash = block.error("another `issuer` has this URL and audience; keep one");
            let issuer = Issuer::read(block, content)?;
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
