//! Who may do what, and what a protected path requires. It does no I/O.

mod anchors;
pub mod approval;
mod authorize;
mod automatic;
mod caller;
mod claims;
mod emergency;
mod explain;
mod file;
mod grant;
mod held_locks;
pub mod intent;
pub mod issuer;
pub mod lifecycle;
mod loosened;
mod operation;
mod person;
mod protect;
pub mod provenance;
mod read;
mod retention;
mod run_scope;
mod samples;
mod scope;
mod warnings;
mod weakening;
mod window;

use std::net::IpAddr;
use std::time::Duration;

pub use authorize::{allows, denial};
pub use automatic::ChangeKind;
pub use caller::{Actor, Basis, Caller, ExpiredGrace};
pub use claims::Claims;
pub use emergency::Emergency;
pub use explain::wrong_network;
pub use grant::ClaimGrant;
pub use held_locks::{HeldLocks, TakenLock};
pub use intent::{Intent, Pass};
pub use issuer::{Issuer, signing_keys};
pub use operation::Operation;
pub use person::Person;
pub use protect::{Protection, Rules};
pub use read::{duration, name, uniquely_named};
pub use retention::{Keep, Retention};
pub use run_scope::RunScope;
pub use scope::{Scope, granted};
use serde::{Deserialize, Serialize};
use statekeep_api::Grant;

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
