//! Who may do what.

mod anchors;
mod authorize;
mod automatic;
mod claims;
mod explain;
mod grant;
mod issuer;
mod operation;
mod person;
mod protect;
mod read;
mod retention;
mod samples;
mod stored;
mod warnings;
mod weakening;
mod window;

use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use statekeep_api::Grant;

pub use self::authorize::{Scope, allows, granted, perform};
pub use self::automatic::Deed;
pub use self::claims::Claims;
pub use self::explain::wrong_network;
pub use self::grant::ClaimGrant;
pub use self::issuer::Issuer;
pub use self::operation::Operation;
pub use self::person::Person;
pub use self::protect::{Protection, Rules};
pub use self::read::{duration, name, uniquely_named};
pub use self::retention::{Keep, Retention};
pub use self::stored::{CurrentPolicy, install};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Policy {
    pub issuers: Vec<Issuer>,
    pub grants: Vec<ClaimGrant>,
    pub persons: Vec<Person>,
    pub protect: Vec<Protection>,
    pub retention: Vec<Retention>,
    pub max_break_glass: Duration,
    /// How long a plan lock may be idle before it gives way to another.
    pub plan_lock_timeout: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        let (issuers, grants, persons, protect, retention) = Default::default();
        let hour = Duration::from_secs(3600);
        Self {
            issuers,
            grants,
            persons,
            protect,
            retention,
            max_break_glass: 4 * hour,
            plan_lock_timeout: hour,
        }
    }
}

impl Policy {
    pub fn issuer(&self, name: &str) -> Option<&Issuer> {
        self.issuers.iter().find(|issuer| issuer.name == name)
    }

    pub fn grants_for(&self, issuer: &str, claims: &Claims, source: Option<IpAddr>) -> Vec<Grant> {
        let applies = |grant: &&ClaimGrant| grant.issuer == issuer && grant.applies(claims, source);
        let mut given = Vec::new();
        for grant in self.grants.iter().filter(applies).flat_map(ClaimGrant::gives) {
            if !given.contains(&grant) {
                given.push(grant);
            }
        }
        given
    }
}
