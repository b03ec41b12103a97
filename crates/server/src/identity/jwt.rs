//! An issuer's signed token. Nothing in it chooses where keys come from: `iss` only selects among
//! the configured issuers.

use std::time::Duration;

use jsonwebtoken::Algorithm;
use jsonwebtoken::Algorithm::*;
use statekeep_api::words::tidy;
use statekeep_api::{Purpose, Time};
use statekeep_error::{Result, unauthenticated};
use statekeep_policy::{Basis, Claims, Issuer, Policy, provenance};

use super::{VerifiedIdentity, credentials};
use crate::app::App;

const ALGORITHMS: [Algorithm; 9] = [RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA];
pub(super) const LEEWAY: Duration = Duration::from_secs(10);
const MAX_TOKEN: usize = 32_000;
const MAX_SUBJECT: usize = 1000;

fn instant(claims: &Claims, name: &str) -> Option<Time> {
    claims.seconds(name).map(|seconds| seconds.max(0).saturating_mul(1_000_000).into())
}

fn accepts_audience(issuer: &Issuer, claims: &Claims) -> bool {
    claims.values("aud").iter().any(|audience| issuer.audiences.contains(audience))
}

fn issuer_of<'a>(policy: &'a Policy, claims: &Claims) -> Result<&'a Issuer> {
    let url = claims.text("iss").unwrap_or_default();
    let named = policy.issuers.iter().filter(|issuer| issuer.url == url);
    named.min_by_key(|issuer| !accepts_audience(issuer, claims)).ok_or_else(|| {
        unauthenticated(format!(
            "the token's issuer ({}) is not one of this server's; an `issuer` block must have \
             exactly that `url`",
            tidy(&url)
        ))
    })
}

pub async fn identify(
    app: &App,
    policy: &Policy,
    token: &str,
    hash: &str,
) -> Result<VerifiedIdentity> {
    if token.len() > MAX_TOKEN {
        return Err(unauthenticated(format!(
            "the token is over {MAX_TOKEN} bytes; have it issued with fewer claims"
        )));
    }
    let malformed = || {
        unauthenticated(
            "the token is neither this server's nor a signed JWT; check that it was passed whole",
        )
    };
    let (signed, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
    let decoded = jsonwebtoken::dangerous::insecure_decode::<Claims>(token);
    let (header, claims) = decoded.map(|it| (it.header, it.claims)).map_err(|_| malformed())?;
    if !ALGORITHMS.contains(&header.alg) || header.crit.is_some() {
        return Err(unauthenticated(
            "the token's algorithm is not accepted; its issuer must sign with RSA, ECDSA or Ed25519",
        ));
    }
    let issuer = issuer_of(policy, &claims)?;

    let mut expired = None;
    if let Err(error) = app.issuer_keys.verify(&app.store, issuer, &header, signed, signature).await
    {
        // A key may be retired in mid-apply. These very bytes were verified when they took a lock.
        if crate::locks::recent::taken_with(app, hash).await?.is_none() {
            return Err(error);
        }
        expired = Some(error.message);
    }
    if !accepts_audience(issuer, &claims) {
        return Err(unauthenticated(format!(
            "the token's audience ({}) is not this server's; ask for the `audience` of its \
             `issuer` block, with STATEKEEP_AUDIENCE where the CLI fetches the token",
            tidy(&claims.values("aud").join(", "))
        )));
    }
    let expires_at = instant(&claims, "exp").ok_or_else(|| {
        unauthenticated("the token has no `exp` that is a number, and would last for ever; use one that expires")
    })?;
    let now = Time::now();
    if claims.0.contains_key("nbf")
        && instant(&claims, "nbf").is_none_or(|from| from > now.plus(LEEWAY))
    {
        return Err(unauthenticated(
            "the token is not valid yet (`nbf`); check the server's clock",
        ));
    }
    if expires_at.plus(LEEWAY) <= now {
        expired = Some(format!("the token expired at {expires_at}; fetch a new one"));
    }
    credentials::require_unspent(app, issuer, &claims, hash).await?;
    let issued = instant(&claims, "iat");
    let known = known(issuer, claims, None, expires_at, expired)?;
    credentials::require_unrevoked(app, &known.principal, issued).await?;
    Ok(known)
}

pub(super) fn known(
    issuer: &Issuer,
    claims: Claims,
    purpose: Option<Purpose>,
    expires_at: Time,
    expired: Option<String>,
) -> Result<VerifiedIdentity> {
    let is_plain = |text: &String| text.len() <= MAX_SUBJECT && !text.contains(char::is_control);
    let subject = claims.text("sub").filter(is_plain).ok_or_else(|| {
        unauthenticated(format!(
            "the token needs a `sub` of plain text, {MAX_SUBJECT} bytes at most"
        ))
    })?;
    // A person's subject is an opaque id.
    let human = provenance::human(issuer, &claims).filter(|_| issuer.client_id.is_some());
    Ok(VerifiedIdentity {
        name: format!("{}:{}", issuer.name, tidy(human.as_ref().unwrap_or(&subject))),
        principal: format!("{}#{subject}", issuer.url),
        basis: Basis::Claims { issuer: issuer.name.clone(), claims },
        purpose,
        expires_at: Some(expires_at),
        expired,
        run_scope: None,
    })
}
