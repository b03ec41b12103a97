//! The one authorisation function, and the wrapper through which every operation passes it.

use statekeep_api::Purpose;
use statekeep_api::{Grant, Role, StatePath};

use super::Operation;
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::{Error, Kind, Result};
use crate::identity::{Actor, unauthenticated};

#[derive(Clone, Copy, PartialEq)]
pub enum Scope<'a> {
    Path(&'a StatePath),
    /// A path, under the lock with this id.
    Lock(&'a StatePath, &'a str),
    /// What concerns the whole server takes the role on `**`.
    Everywhere,
    /// A list, which is then filtered path by path.
    Anywhere,
}

impl<'a> Scope<'a> {
    /// Asking for one path by name deserves a denial, not an empty list.
    pub fn of_list(named: Option<&'a StatePath>) -> Self {
        named.map_or(Self::Anywhere, Self::Path)
    }

    pub fn path(self) -> Option<&'a StatePath> {
        match self {
            Self::Path(path) | Self::Lock(path, _) => Some(path),
            Self::Everywhere | Self::Anywhere => None,
        }
    }
}

/// Whether these grants cover the operation, whoever holds them.
pub fn granted(grants: &[Grant], operation: Operation, scope: Scope) -> bool {
    let roles = operation.rule().roles;
    roles.is_empty()
        || grants.iter().any(|grant| {
            roles.iter().any(|role| grant.role.includes(*role))
                && match scope {
                    Scope::Path(path) | Scope::Lock(path, _) => grant.paths.matches(path),
                    Scope::Everywhere => grant.paths.matches_everything(),
                    Scope::Anywhere => true,
                }
        })
}

fn is_in_time(actor: &Actor, operation: Operation, scope: Scope) -> bool {
    actor.lapse.as_ref().is_none_or(|lapse| lapse.unfinished.permits(operation, scope))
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
    if let Some(mandate) = &actor.mandate {
        return is_in_time(actor, operation, scope) && mandate.permits(actor, operation, scope);
    }
    is_in_time(actor, operation, scope)
        && (granted(&actor.grants, operation, scope)
            || actor.emergencies.iter().any(|emergency| emergency.permits(operation, scope)))
}

/// Runs `work` only if the actor may, and audits a denial, refusal or failure. `work` audits its
/// own success, in the transaction that makes it one.
pub async fn perform<T>(
    app: &App,
    actor: &Actor,
    operation: Operation,
    scope: Scope<'_>,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let result = match allows(actor, operation, scope) {
        true => work.await,
        false => Err(denial(app, actor, operation, scope)),
    };
    let unrecorded = |error: &&Error| !error.audited && !error.is_database_outage();
    if let Some(error) = result.as_ref().err().filter(unrecorded) {
        // Anyone can get a token from a shared issuer, and must not be able to fill the log with it.
        if actor.is_stranger(&app.policy.get()) && !app.throttle.admit_stranger(actor.source).await
        {
            return result;
        }
        let mut event = NewEvent::new(actor, operation).refused(error);
        if let Some(path) = scope.path() {
            event = event.path(path);
        }
        if let Err(error) = audit::record(app, event).await {
            tracing::error!(%error, "a refusal could not be audited");
        }
    }
    result
}

fn denial(app: &App, actor: &Actor, operation: Operation, scope: Scope<'_>) -> Error {
    if let Some(lapse) = actor.lapse.as_ref().filter(|_| !is_in_time(actor, operation, scope)) {
        return unauthenticated(&lapse.message);
    }
    let rule = operation.rule();
    if let Some(mandate) = &actor.mandate {
        let message = format!(
            "the credential of run {} may not {}: it is for one apply, and for reading what its applier may",
            mandate.run_id, rule.deed
        );
        return Error::new(Kind::Denied, "denied", message);
    }
    if !fits_purpose(actor, operation) {
        let message = format!(
            "the credential that `statekeep run` gives a command may not {}: it is for Terraform and OpenTofu. Run this outside it",
            rule.deed
        );
        return Error::new(Kind::Denied, "denied", message);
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
    let unmet = actor.unmet(&app.policy.get(), |grants| granted(grants, operation, scope));
    let cause =
        if unmet.is_empty() { String::new() } else { format!(", and {}", unmet.join(", or ")) };
    let message = format!(
        "{} may not {}: that takes {takes}{cause}. `statekeep whoami` shows its grants",
        actor.name, rule.deed
    );
    Error::new(Kind::Denied, "denied", message)
}
