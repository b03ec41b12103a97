//! The rights that a break-glass gives.

use statekeep_api::{BreakGlass, Grant, Role, StatePath};

use crate::held_locks::HeldLocks;
use crate::operation::Operation;
use crate::scope::{Scope, granted};

pub struct Emergency {
    pub access: BreakGlass,
    /// Set once it has ended.
    pub held_locks: Option<HeldLocks>,
}

impl Emergency {
    pub fn is_open(&self) -> bool {
        self.held_locks.is_none()
    }

    pub fn permits(&self, operation: Operation, scope: Scope) -> bool {
        use Operation::{ReadCurrent, ReadOutputs, ReadSensitiveOutputs};
        let write = [Grant { role: Role::Write, paths: (&self.access.path).into() }];
        match &self.held_locks {
            Some(held_locks) => held_locks.permits(operation, scope),
            None => {
                granted(&write, operation, scope)
                    || matches!(operation, ReadCurrent | ReadOutputs | ReadSensitiveOutputs)
                        && granted(&self.access.upstreams, operation, scope)
            }
        }
    }

    pub fn lets_change(&self, scope: Scope) -> bool {
        self.permits(Operation::Write, scope)
    }

    pub fn touches(&self, path: &StatePath) -> bool {
        match &self.held_locks {
            Some(held_locks) => held_locks.holds(path),
            None => self.permits(Operation::ReadOutputs, Scope::Path(path)),
        }
    }
}
