//! The rights of a run's credential.

use statekeep_api::StatePath;

use crate::operation::Operation;
use crate::scope::{Scope, granted};

/// What a run's credential is for.
pub struct RunScope {
    pub run_id: String,
    pub plan_id: String,
    pub path: StatePath,
}

impl RunScope {
    /// Allows the applier's reads, and lock, write and unlock on the run's path.
    pub fn permits(
        &self,
        grants: &[statekeep_api::Grant],
        operation: Operation,
        scope: Scope,
    ) -> bool {
        use Operation::*;
        match operation {
            ReadCurrent | FindNoState | ReadOutputs | ReadSensitiveOutputs | Status
            | Introspect | FollowRun | DeliverLate | FinishRun => granted(grants, operation, scope),
            LockForChange | Write | Unlock => {
                scope.path() == Some(&self.path) && granted(grants, ApplyUnprotected, scope)
            }
            _ => false,
        }
    }
}
