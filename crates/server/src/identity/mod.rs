//! Who is calling.

pub mod tokens;

use std::sync::Arc;

use statekeep_api::{Grant, Identity, Role, StatePath, Time};

use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::locks;
use crate::policy::{Operation, Scope, perform};

pub type Actor = Arc<Caller>;

pub struct Caller {
    pub name: String,
    pub principal: String,
    pub grants: Vec<Grant>,
    pub expires_at: Option<Time>,
    pub source: Option<String>,
    /// Chosen by the client to group its requests; it proves nothing.
    pub session: Option<String>,
}

pub struct Credentials {
    pub secret: String,
    /// The state that a client is addressing, whose lock it may hold.
    pub state: Option<StatePath>,
    pub source: Option<String>,
    pub session: Option<String>,
}

pub fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(Kind::Unauthenticated, "unauthenticated", message)
}

/// Asks the database every time, so that a revocation holds at once on every replica.
pub async fn authenticate(app: &App, credentials: Credentials) -> Result<Actor> {
    let Credentials { secret, state, source, session } = credentials;
    let Some(token) = tokens::find(app, &secret).await? else {
        return Err(unauthenticated(
            "the token is not one of this server's; check it and the server's URL",
        ));
    };
    let name = token.name;
    if let Some(time) = token.revoked_at {
        return Err(unauthenticated(format!(
            "token {name} was revoked at {time}; ask an admin for another"
        )));
    }
    let (principal, mut grants, expires_at) = (token.principal, token.grants, token.expires_at);
    if let Some(time) = expires_at.filter(|time| *time <= Time::now()) {
        // A run that outlives its token may still save and unlock, or its work would be lost.
        let lock = match &state {
            Some(path) => locks::held(&mut app.store.read().await?, path).await?,
            None => None,
        };
        if lock.is_none_or(|lock| lock.principal != principal) {
            return Err(unauthenticated(format!(
                "token {name} expired at {time}; ask an admin for another"
            )));
        }
        grants.retain(|grant| grant.role.includes(Role::Plan));
    }
    Ok(Arc::new(Caller { name, principal, grants, expires_at, source, session }))
}

pub async fn whoami(app: &App, actor: &Actor) -> Result<Identity> {
    let identity = Identity {
        name: actor.name.clone(),
        principal: actor.principal.clone(),
        grants: actor.grants.clone(),
        expires_at: actor.expires_at,
    };
    perform(app, actor, Operation::Introspect, Scope::Anywhere, async { Ok(identity) }).await
}
