//! Browser sessions, and what `terraform login` gets from one. Both are credentials, so they meet
//! the grants in force at each request and end when their token or principal is revoked.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use statekeep_api::{Code, Credential, Purpose, TOKEN_PREFIX, Time};
use statekeep_db::{change, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::{random_hex, sha256_hex};

use super::credentials;
use crate::app::App;
use crate::authorize::perform;
use crate::event::NewEvent;

const TOKEN_SESSION: Duration = Duration::from_secs(12 * 3600);
const CODE_LIFE: Duration = Duration::from_secs(300);

/// For a caller that has shown a token, or an identity provider's ID token.
pub async fn begin(app: &App, actor: &Actor) -> Result<Credential> {
    if !actor.is_token() {
        return credentials::exchange(app, actor, Purpose::Browser).await;
    }
    let token = format!("{TOKEN_PREFIX}{}", random_hex::<32>()?);
    let end = Time::now().plus(TOKEN_SESSION);
    let expires_at = actor.expires_at.map_or(end, |expiry| expiry.min(end));
    derive(app, actor, Purpose::Browser, sha256_hex(token.as_bytes()), [expires_at; 2]).await?;
    Ok(Credential { token, name: actor.name.clone(), expires_at })
}

/// Stores a credential with the caller's identity.
async fn derive(
    app: &App,
    actor: &Actor,
    purpose: Purpose,
    hash: String,
    [expires_at, end]: [Time; 2],
) -> Result<()> {
    perform(app, actor, Operation::Exchange, Scope::Anywhere, async {
        if matches!(actor.purpose, Some(Purpose::Run | Purpose::Client)) {
            let message = "a run's credential cannot sign in; use a token";
            return Err(Error::invalid(Code::NotExchangeable, message));
        }
        let (issuer, claims) = actor.basis.stored()?;
        let row = columns! {
            hash: hash, principal: &actor.principal, purpose: purpose.to_string(), issuer: issuer, claims: claims,
            created_at: Time::now(), expires_at: expires_at, renewable_until: end,
        };
        let event = NewEvent::new(actor, Operation::Exchange).with("purpose", purpose.to_string());
        change!(app.store, actor.principal, [], |tx| {
            tx.record(event.with("expires_at", end.to_string()));
            insert("credentials", row).execute(tx).await.map(drop)
        })
        .await
    })
    .await
}

/// No secret has this hash, since every secret starts with [`TOKEN_PREFIX`].
fn code_hash(code: &str, challenge: &str, redirect: &str) -> Result<String> {
    Ok(sha256_hex(&serde_json::to_vec(&[code, challenge, redirect])?))
}

/// A code that only the holder of the challenge's verifier can [`redeem`]. The credential ends
/// when the session would have.
pub async fn grant_code(
    app: &App,
    actor: &Actor,
    challenge: &str,
    redirect: &str,
) -> Result<String> {
    let code = random_hex::<32>()?;
    let soon = Time::now().plus(CODE_LIFE);
    let end = actor.expires_at.unwrap_or(soon);
    derive(app, actor, Purpose::Login, code_hash(&code, challenge, redirect)?, [soon.min(end), end])
        .await
        .map(|()| code)
}

/// PKCE's `S256`.
fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(hex::decode(sha256_hex(verifier.as_bytes())).unwrap_or_default())
}

/// `None` for a code that is wrong, used or too old.
pub async fn redeem(
    app: &App,
    code: &str,
    verifier: &str,
    redirect: &str,
) -> Result<Option<String>> {
    let token = format!("{TOKEN_PREFIX}{}", random_hex::<32>()?);
    let update = sql(
        "UPDATE credentials SET hash = $1, expires_at = renewable_until WHERE hash = $2 AND expires_at > $3 AND revoked_at IS NULL",
    );
    let update = update
        .bind(sha256_hex(token.as_bytes()))
        .bind(code_hash(code, &challenge_of(verifier), redirect)?)
        .bind(Time::now());
    let redeemed = change!(app.store, "credentials", [], |tx| update.execute(tx).await).await?;
    Ok((redeemed == 1).then_some(token))
}
