//! Who is calling.

pub mod access;
pub mod break_glass;
mod caller;
pub mod credentials;
mod local;
pub mod oidc;
pub mod sessions;
mod throttle;
pub mod tokens;
mod unfinished;

use std::net::IpAddr;
use std::sync::Arc;

use statekeep_api::{Identity, Provenance, TOKEN_PREFIX};
use statekeep_seal::sha256_hex;

use self::caller::Lapse;
pub use self::caller::{Actor, Basis, Caller, Known};
pub use self::local::LocalToken;
pub use self::throttle::Throttle;
pub use self::unfinished::Unfinished;
use crate::app::App;
use crate::error::{Error, Kind, Result};
use crate::policy::{Operation, Policy, Scope, perform};
use crate::runs;

pub struct Presented {
    pub secret: String,
    pub source: Option<IpAddr>,
    pub session: Option<String>,
}

pub fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(Kind::Unauthenticated, "unauthenticated", message)
}

async fn identify(app: &App, policy: &Policy, secret: &str, hash: &str) -> Result<Known> {
    if !secret.starts_with(TOKEN_PREFIX) {
        return oidc::identify(app, policy, secret, hash).await;
    }
    if let Some(known) = tokens::identify(app, LocalToken::resolve(app, hash)).await? {
        return Ok(known);
    }
    if let Some(known) = credentials::identify(app, policy, hash).await? {
        return Ok(known);
    }
    runs::credential::identify(app, policy, hash).await?.ok_or_else(|| {
        unauthenticated("the token is not one of this server's; check it and the server's URL")
    })
}

/// Asks the database every time, so that a revocation holds at once on every replica.
pub async fn authenticate(app: &App, presented: Presented) -> Result<Actor> {
    let Presented { secret, source, session } = presented;
    let (policy, hash) = (app.policy.get(), sha256_hex(secret.as_bytes()));
    let Known { name, principal, basis, expires_at, lapse, purpose, mandate } =
        identify(app, &policy, &secret, &hash).await?;
    let lapse = match lapse {
        None => None,
        Some(message) => match Unfinished::of_credential(app, &hash).await? {
            Some(unfinished) => Some(Lapse { message, unfinished }),
            None => return Err(unauthenticated(message)),
        },
    };
    let mut grants = basis.grants(&policy, source);
    // It may be sent to a port that another program has taken, and must not mint what outlasts it.
    if purpose == Some(statekeep_api::Purpose::Run) && matches!(basis, Basis::Token { .. }) {
        grants.retain(|grant| grant.role != statekeep_api::Role::Admin);
    }
    Ok(Arc::new(Caller {
        emergencies: match mandate {
            Some(_) => Vec::new(),
            None => break_glass::of_principal(app, &principal, &grants).await?,
        },
        provenance: Provenance {
            run_id: mandate.as_ref().map(|it| it.run_id.clone()),
            ..basis.provenance(&policy, &name)
        },
        credential: hash,
        name,
        principal,
        basis,
        grants,
        expires_at,
        lapse,
        purpose,
        mandate,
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
