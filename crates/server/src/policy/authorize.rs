//! The one authorisation function, and the wrapper through which every operation passes it.

use statekeep_api::{Role, StatePath};

use super::Operation;
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::{Error, Kind, Result};
use crate::identity::Actor;

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Path(&'a StatePath),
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
}

pub fn allows(actor: &Actor, operation: Operation, scope: Scope) -> bool {
    let roles = operation.rule().roles;
    actor.grants.iter().any(|grant| {
        roles.iter().any(|role| grant.role.includes(*role))
            && match scope {
                Scope::Path(path) => grant.paths.matches(path),
                Scope::Everywhere => grant.paths.matches_everything(),
                Scope::Anywhere => true,
            }
    })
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
        false => Err(denial(actor, operation, scope)),
    };
    let unrecorded = |error: &&Error| !error.audited && error.kind != Kind::Unavailable;
    if let Some(error) = result.as_ref().err().filter(unrecorded) {
        let mut event = NewEvent::new(actor, operation).refused(error);
        if let Scope::Path(path) = scope {
            event = event.path(path);
        }
        if let Err(error) = audit::record(app, event).await {
            tracing::error!(%error, "a refusal could not be audited");
        }
    }
    result
}

fn denial(actor: &Actor, operation: Operation, scope: Scope) -> Error {
    let rule = operation.rule();
    let enough = |held: &&Role| rule.roles.iter().any(|role| held.includes(*role));
    let roles: Vec<String> = Role::ALL.iter().filter(enough).map(Role::to_string).collect();
    let place = match scope {
        Scope::Path(path) => path.as_str(),
        Scope::Everywhere => "**",
        Scope::Anywhere => "some path",
    };
    let message = format!(
        "{} may not {}: that takes the role {} on {place}. `statekeep whoami` shows its grants",
        actor.name,
        rule.deed,
        roles.join(" or ")
    );
    Error::new(Kind::Denied, "denied", message)
}
