//! From the secret in a request to a caller and its rights.

use std::net::IpAddr;
use std::sync::Arc;

use statekeep_api::{Identity, Provenance, TOKEN_PREFIX};
use statekeep_error::{Result, unauthenticated};
use statekeep_policy::{Actor, Basis, Caller, ExpiredGrace, Operation, Policy, Scope};
use statekeep_seal::sha256_hex;

use crate::app::App;
use crate::authorize::perform;
use crate::identity::{VerifiedIdentity, break_glass, credentials, jwt, local, tokens};
use crate::locks::recent;
use crate::runs::credential;

pub struct Presented {
    pub secret: String,
    pub source: Option<IpAddr>,
    pub session: Option<String>,
}

async fn identify(
    app: &App,
    policy: &Policy,
    secret: &str,
    hash: &str,
) -> Result<VerifiedIdentity> {
    if !secret.starts_with(TOKEN_PREFIX) {
        return jwt::identify(app, policy, secret, hash).await;
    }
    if let Some(known) = tokens::identify(app, local::resolve(app, hash)).await? {
        return Ok(known);
    }
    if let Some(known) = credentials::identify(app, policy, hash).await? {
        return Ok(known);
    }
    credential::identify(app, policy, hash).await?.ok_or_else(|| {
        unauthenticated("the token is not one of this server's; check it and the server's URL")
    })
}

/// Asks the database every time, so that a revocation holds at once on every replica.
pub async fn authenticate(app: &App, presented: Presented) -> Result<Actor> {
    let Presented { secret, source, session } = presented;
    let policy = app.policy.get();
    let hash = sha256_hex(secret.as_bytes());
    let VerifiedIdentity { name, principal, basis, expires_at, expired, purpose, run_scope } =
        identify(app, &policy, &secret, &hash).await?;
    let expired = match expired {
        None => None,
        Some(message) => match recent::taken_with(app, &hash).await? {
            Some(held_locks) => Some(ExpiredGrace { message, held_locks }),
            None => return Err(unauthenticated(message)),
        },
    };
    let mut grants = basis.grants(&policy, source);
    // It may be sent to a port that another program has taken, and must not mint what outlasts it.
    if purpose == Some(statekeep_api::Purpose::Run) && matches!(basis, Basis::Token { .. }) {
        grants.retain(|grant| grant.role != statekeep_api::Role::Admin);
    }
    Ok(Arc::new(Caller {
        emergencies: match run_scope {
            Some(_) => Vec::new(),
            None => break_glass::of_principal(app, &principal, &grants).await?,
        },
        provenance: Provenance {
            run_id: run_scope.as_ref().map(|it| it.run_id.clone()),
            ..basis.provenance(&policy, &name)
        },
        credential: hash,
        name,
        principal,
        basis,
        grants,
        expires_at,
        expired,
        purpose,
        run_scope,
        source,
        session,
    }))
}

pub async fn whoami(app: &App, actor: &Actor) -> Result<Identity> {
    let open = actor.emergencies.iter().filter(|emergency| emergency.is_open());
    let is_new = |grants: &[_]| grants.iter().any(|grant| !actor.grants.contains(grant));
    let identity = Identity {
        name: actor.name.clone(),
        principal: actor.principal.clone(),
        grants: actor.grants.clone(),
        expires_at: actor.expires_at,
        source: actor.address(),
        provenance: actor.provenance.clone(),
        emergency_access: open.map(|emergency| emergency.access.clone()).collect(),
        unmet: actor.unmet(&app.policy.get(), is_new),
    };
    perform(app, actor, Operation::Introspect, Scope::Anywhere, async { Ok(identity) }).await
}
