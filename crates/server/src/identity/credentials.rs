//! Logins and run credentials. Each stands for a token, or keeps an issuer's verified claims for
//! longer than the issuer's own token lasts, and meets the grants in force at each request.

use std::time::Duration;

use statekeep_api::{
    Code, Credential, EndedCredential, LoginIssuer, LoginIssuers, Purpose, Revocation,
    TOKEN_PREFIX, Time,
};
use statekeep_db::{Single, change, columns, from_row, insert, sql};
use statekeep_error::{Error, Result, unauthenticated};
use statekeep_policy::{Actor, Basis, Claims, Issuer, Operation, Policy, Scope};
use statekeep_seal::{random_hex, sha256_hex};

use super::{VerifiedIdentity, jwt, tokens};
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;
use crate::locks::recent::LATE_WRITE;

/// How long a run's credential outlives its last heartbeat.
const RUN_LEASE: Duration = Duration::from_secs(15 * 60);
/// How long one that stands for a token can be kept alive.
const TOKEN_RUN: Duration = Duration::from_secs(7 * 24 * 3600);
/// A login, a run, its client, and a few commands within commands.
const LONGEST_CHAIN: usize = 8;
const SWEEP_INTERVAL: Duration = Duration::from_secs(24 * 3600);
const MAX_PRINCIPAL: usize = 2000;

struct Stored {
    principal: String,
    purpose: String,
    issuer: String,
    claims: String,
    expires_at: Time,
    renewable_until: Time,
    revoked_at: Option<Time>,
    parent: Option<String>,
}

from_row!(Stored {
    principal,
    purpose,
    issuer,
    claims,
    expires_at,
    renewable_until,
    revoked_at,
    parent
});

async fn find(app: &App, hash: &str) -> Result<Option<Stored>> {
    let query = sql("SELECT * FROM credentials WHERE hash = $1").bind(hash);
    query.optional(&mut app.store.read().await?).await
}

/// Whether this credential, or one that it was made with, was ended or can no longer be renewed.
pub async fn has_ended(app: &App, mut hash: Option<String>) -> Result<bool> {
    for _ in 0..LONGEST_CHAIN {
        let Some(next) = hash else { return Ok(false) };
        match find(app, &next).await? {
            Some(it) if it.revoked_at.is_none() && it.renewable_until > Time::now() => {
                hash = it.parent
            }
            _ => break,
        }
    }
    Ok(true)
}

pub async fn identify(app: &App, policy: &Policy, hash: &str) -> Result<Option<VerifiedIdentity>> {
    let Some(stored) = find(app, hash).await? else { return Ok(None) };
    let again = "log in again, or start the job anew";
    if let Some(time) = stored.revoked_at {
        return Err(unauthenticated(format!("the credential was ended at {time}; {again}")));
    }
    let expired = if stored.expires_at <= Time::now() {
        Some(format!("the credential expired at {}; {again}", stored.expires_at))
    } else {
        let has_ended = has_ended(app, stored.parent).await?;
        has_ended.then(|| {
            format!("the login or run that the credential was made for has ended; {again}")
        })
    };
    let purpose = Some(stored.purpose.parse().map_err(Error::fault)?);
    if stored.issuer.is_empty() {
        let token = tokens::of_principal(app, &stored.principal).await?;
        return Ok(token.map(|token| VerifiedIdentity {
            expires_at: Some(stored.expires_at),
            expired: token.expired.clone().or(expired),
            purpose,
            ..token
        }));
    }
    let claims: Claims = serde_json::from_str(&stored.claims)?;
    let is_same = |issuer: &&Issuer| claims.text("iss").as_ref() == Some(&issuer.url);
    let issuer = policy.issuer(&stored.issuer).filter(is_same).ok_or_else(|| {
        unauthenticated(format!("the credential's issuer is no longer configured; {again}"))
    })?;

    jwt::known(issuer, claims, purpose, stored.expires_at, expired).map(Some)
}

pub fn login_issuers(app: &App) -> LoginIssuers {
    let for_people = |issuer: &Issuer| {
        let Issuer { name, url, client_id, scopes, ca_pem, .. } = issuer.clone();
        Some(LoginIssuer { name, url, client_id: client_id?, scopes, ca_pem })
    };
    LoginIssuers { issuers: app.policy.get().issuers.iter().filter_map(for_people).collect() }
}

/// Names an issuer's token, if it is of the kind that is used only once.
fn token_id(issuer: &Issuer, claims: &Claims, hash: &str) -> Option<String> {
    let id = issuer.is_single_use().then(|| claims.text("jti").unwrap_or_else(|| hash.into()))?;
    Some(sha256_hex(format!("{}#{id}", issuer.url).as_bytes()))
}

fn replayed() -> Error {
    unauthenticated(
        "the token was exchanged before, and its audience is one that other services share; fetch a new one",
    )
}

pub(super) async fn require_unspent(
    app: &App,
    issuer: &Issuer,
    claims: &Claims,
    hash: &str,
) -> Result<()> {
    let Some(id) = token_id(issuer, claims, hash) else { return Ok(()) };
    let query = sql("SELECT EXISTS (SELECT 1 FROM credentials WHERE token_id = $1) AS value");
    let Single(is_spent) = query.bind(id).one(&mut app.store.read().await?).await?;
    if is_spent { Err(replayed()) } else { Ok(()) }
}

/// Each step is to a narrower credential, which ends no later than the one before.
fn may_become(actor: &Actor, purpose: Purpose) -> bool {
    match (actor.purpose, purpose) {
        (None, Purpose::Login | Purpose::Browser) => !actor.is_token(),
        (None | Some(Purpose::Login), Purpose::Run) => true,
        (held, Purpose::Client) => held != Some(Purpose::Browser),
        _ => false,
    }
}

pub async fn exchange(app: &App, actor: &Actor, purpose: Purpose) -> Result<Credential> {
    perform(app, actor, Operation::Exchange, Scope::Anywhere, async {
        if !may_become(actor, purpose) {
            let message = "this token cannot be exchanged for that purpose; use it as it is";
            return Err(Error::invalid(Code::NotExchangeable, message));
        }
        let policy = app.policy.get();
        let now = Time::now();
        let is_leased = matches!(purpose, Purpose::Run | Purpose::Client);
        let (session, token_id) = match &actor.basis {
            Basis::Token { .. } => (now.plus(TOKEN_RUN), None),
            Basis::Claims { issuer, claims } => {
                let issuer = policy
                    .issuer(issuer)
                    .ok_or_else(|| Error::unavailable("the policy changed"))?;
                if !is_leased && issuer.client_id.is_none() {
                    let message = format!(
                        "issuer {} has no `client_id`, so it is not for logins",
                        issuer.name
                    );
                    return Err(Error::invalid(Code::NotForLogin, message));
                }
                (now.plus(issuer.session), token_id(issuer, claims, &actor.credential))
            }
        };
        let parent = actor.purpose.map(|_| actor.credential.as_str());
        let renewable_until = match parent {
            Some(parent) => find(app, parent).await?.map_or(now, |it| it.renewable_until),
            None => session,
        };
        let expires_at =
            if is_leased { now.plus(RUN_LEASE).min(renewable_until) } else { renewable_until };
        let token = format!("{TOKEN_PREFIX}{}", random_hex::<32>()?);
        let (issuer, claims) = actor.basis.stored()?;
        let row = columns! {
            hash: sha256_hex(token.as_bytes()),
            principal: &actor.principal,
            purpose: purpose.to_string(),
            issuer: issuer,
            claims: claims,
            token_id: &token_id.filter(|_| parent.is_none()),
            parent: parent,
            created_at: now,
            expires_at: expires_at,
            renewable_until: renewable_until,
        };
        let event = NewEvent::new(actor, Operation::Exchange).with("purpose", purpose.to_string());
        change!(app.store, actor.principal, [], |tx| {
            if insert("credentials", row).push("ON CONFLICT DO NOTHING").execute(tx).await? == 0 {
                return Err(replayed());
            }
            tx.record(event.with("expires_at", expires_at.to_string()));
            Ok(())
        })
        .await?;
        Ok(Credential { token, name: actor.name.clone(), expires_at })
    })
    .await
}

/// Extends a run's credential, once a third of its lease has gone.
pub async fn renew(app: &App, actor: &Actor) -> Result<()> {
    let is_due = actor.expires_at.is_some_and(|time| time.remaining() < RUN_LEASE * 2 / 3);
    let is_credential = matches!(actor.purpose, Some(Purpose::Run | Purpose::Client));
    if !is_due || !is_credential || actor.expired.is_some() {
        return Ok(());
    }
    let update = sql("UPDATE credentials
         SET expires_at = CASE WHEN renewable_until < $1 THEN renewable_until ELSE $1 END
         WHERE hash = $2 AND expires_at < renewable_until")
    .bind(Time::now().plus(RUN_LEASE))
    .bind(&actor.credential);
    change!(app.store, actor.principal, [], |tx| update.execute(tx).await.map(drop)).await
}

/// Ends the credential that the caller has presented.
pub async fn end(app: &App, actor: &Actor) -> Result<EndedCredential> {
    perform(app, actor, Operation::EndCredential, Scope::Anywhere, async {
        let update = sql("UPDATE credentials SET revoked_at = $1 WHERE hash = $2");
        let update = update.bind(Time::now()).bind(&actor.credential);
        change!(app.store, actor.principal, [actor], |tx| {
            if update.execute(tx).await? == 0 {
                let message =
                    "this is no login or run credential; `statekeep token revoke` ends a token";
                return Err(Error::invalid(Code::NotACredential, message));
            }
            tx.record(NewEvent::new(&actor, Operation::EndCredential));
            Ok(EndedCredential { name: actor.name.clone() })
        })
        .await
    })
    .await
}

/// Refuses all that a principal holds now. Its issuer can still sign a new token for it.
pub async fn revoke(app: &App, actor: &Actor, principal: String) -> Result<Revocation> {
    perform(app, actor, Operation::RevokePrincipal, Scope::Everywhere, async {
        let policy = app.policy.get();
        let is_known = |(url, _)| policy.issuers.iter().any(|issuer| issuer.url == url);
        if !principal.split_once('#').is_some_and(is_known)
            || principal.len() > MAX_PRINCIPAL
            || principal.contains(char::is_control)
        {
            let message = "write the principal as events show it: a configured issuer's URL, `#` \
                           and the subject. A token is revoked by its name";
            return Err(Error::invalid(Code::BadPrincipal, message));
        }
        change!(app.store, principal, [actor, principal], |tx| {
            let revoked_at = Time::now();
            insert("revocations", columns! { principal: &principal, revoked_at: revoked_at })
                .push("ON CONFLICT (principal) DO UPDATE SET revoked_at = excluded.revoked_at")
                .execute(tx)
                .await?;
            let update =
                sql("UPDATE credentials SET revoked_at = $1 WHERE principal = $2 AND revoked_at IS NULL");
            let credentials = update.bind(revoked_at).bind(&principal).execute(tx).await?;
            let event = NewEvent::new(&actor, Operation::RevokePrincipal);
            tx.record(event.with("revoked", principal.as_str()).with("credentials", credentials));
            Ok(Revocation { principal, revoked_at, credentials })
        })
        .await
    })
    .await
}

/// A token that does not say when it was issued counts as older than any revocation.
pub async fn require_unrevoked(app: &App, principal: &str, issued: Option<Time>) -> Result<()> {
    let query = sql("SELECT revoked_at AS value FROM revocations WHERE principal = $1");
    match query.bind(principal).optional(&mut app.store.read().await?).await? {
        Some(Single::<Time>(time))
            if issued.is_none_or(|issued| issued <= time.plus(jwt::LEEWAY)) =>
        {
            Err(unauthenticated(format!(
                "an admin revoked this identity's tokens at {time}; only one with a later `iat` is accepted"
            )))
        }
        _ => Ok(()),
    }
}

/// Forgets credentials that can do nothing any more. Returns when to do so again.
pub async fn sweep(app: &App) -> Result<Duration> {
    let delete = sql("DELETE FROM credentials WHERE renewable_until < $1 AND NOT EXISTS (
        SELECT 1 FROM locks WHERE credential = hash AND (ended_at IS NULL OR ended_at > $1))");
    let delete = delete.bind(Time::now().minus(LATE_WRITE));
    change!(app.store, "credentials", [], |tx| delete.execute(tx).await).await?;
    Ok(SWEEP_INTERVAL)
}
