//! The one authorisation function.

use statekeep_api::{Code, Purpose, Role};
use statekeep_error::{Error, Kind, unauthenticated};

use crate::Policy;
use crate::caller::Actor;
use crate::operation::Operation;
use crate::scope::{Scope, granted};

fn is_in_time(actor: &Actor, operation: Operation, scope: Scope) -> bool {
    actor.expired.as_ref().is_none_or(|expired| expired.held_locks.permits(operation, scope))
}

/// A provider or a script can copy a child process's credential, so that does what clients do.
fn fits_purpose(actor: &Actor, operation: Operation) -> bool {
    use Operation::*;
    actor.purpose != Some(Purpose::Client)
        || matches!(
            operation,
            ReadCurrent
                | FindNoState
                | ReadOutputs
                | ReadSensitiveOutputs
                | LockForPlan
                | LockForChange
                | Write
                | ForceWrite
                | DeliverLate
                | Unlock
                | BreakLock
                | FindWorkspace
                | SaveWorkspace
                | Status
                | ListStates
                | Introspect
                | FollowRun
                | Exchange
                | EndCredential
        )
}

pub fn allows(actor: &Actor, operation: Operation, scope: Scope) -> bool {
    if !fits_purpose(actor, operation) {
        return false;
    }
    if let Some(run_scope) = &actor.run_scope {
        return is_in_time(actor, operation, scope)
            && run_scope.permits(&actor.grants, operation, scope);
    }
    is_in_time(actor, operation, scope)
        && (granted(&actor.grants, operation, scope)
            || actor.emergencies.iter().any(|emergency| emergency.permits(operation, scope)))
}

/// Says which right is missing, for a caller whom [`allows`] has refused.
pub fn denial(policy: &Policy, actor: &Actor, operation: Operation, scope: Scope<'_>) -> Error {
    if let Some(expired) = actor.expired.as_ref().filter(|_| !is_in_time(actor, operation, scope)) {
        return unauthenticated(&expired.message);
    }
    let rule = operation.rule();
    if let Some(run_scope) = &actor.run_scope {
        let message = format!(
            "the credential of run {} may not {}: it is for one apply, and for reading what its applier may",
            run_scope.run_id, rule.description
        );
        return Error::new(Kind::Denied, Code::Denied, message);
    }
    if !fits_purpose(actor, operation) {
        let message = format!(
            "the credential that `statekeep run` gives a command may not {}: it is for Terraform and OpenTofu. Run this outside it",
            rule.description
        );
        return Error::new(Kind::Denied, Code::Denied, message);
    }
    let enough = |held: &&Role| rule.roles.iter().any(|role| held.includes(*role));
    let roles: Vec<String> = Role::ALL.iter().filter(enough).map(Role::to_string).collect();
    let takes = match scope {
        _ if roles.len() == Role::ALL.len() => "a grant".into(),
        Scope::Path(path) | Scope::Lock(path, _) => {
            format!("the role {} on {path}", roles.join(" or "))
        }
        Scope::Everywhere => format!("the role {} on **", roles.join(" or ")),
        Scope::Anywhere => format!("the role {} on some path", roles.join(" or ")),
    };
    let unmet = actor.unmet(policy, |grants| granted(grants, operation, scope));
    let cause =
        if unmet.is_empty() { String::new() } else { format!(", and {}", unmet.join(", or ")) };
    let message = format!(
        "{} may not {}: that takes {takes}{cause}. `statekeep whoami` shows its grants",
        actor.name, rule.description
    );
    Error::new(Kind::Denied, Code::Denied, message)
}
