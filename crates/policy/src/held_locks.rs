//! A right that runs out in the middle of an apply. Clients never renew a password, and by then
//! the infrastructure has changed, so the right lasts for the locks that it took and for no other.

use statekeep_api::{StatePath, Time};

use crate::intent::Intent;
use crate::operation::Operation;
use crate::scope::Scope;

pub struct TakenLock {
    pub path: StatePath,
    pub id: String,
    pub operation: String,
    pub ended_at: Option<Time>,
}

/// The locks that a caller still has, or has had so recently that it may be finishing under them.
pub struct HeldLocks(pub Vec<TakenLock>);

impl HeldLocks {
    pub fn holds(&self, path: &StatePath) -> bool {
        self.0.iter().any(|work| work.path == *path && work.ended_at.is_none())
    }

    /// Whether it took this lock, and so had the right to write then.
    pub fn began_change(&self, scope: Scope) -> bool {
        let changes = |work: &&TakenLock| Intent::of(&work.operation) != Intent::Read;
        self.0.iter().filter(changes).any(|work| scope == Scope::Lock(&work.path, &work.id))
    }

    pub fn permits(&self, operation: Operation, scope: Scope) -> bool {
        use Operation::*;
        let took =
            |path, id| self.0.iter().any(|work| (&work.path, work.id.as_str()) == (path, id));
        match (operation, scope) {
            (FollowRun | FinishRun | EndCredential, _) => true,
            (Write | DeliverLate | Unlock, Scope::Lock(path, id)) => took(path, id),
            (LockForPlan | LockForChange, Scope::Lock(path, id)) => {
                took(path, id) && self.holds(path)
            }
            (ReadCurrent, Scope::Path(path)) => self.holds(path),
            (FindNoState | Status | FindWorkspace, Scope::Path(path)) => {
                self.0.iter().any(|work| work.path == *path)
            }
            _ => false,
        }
    }
}
