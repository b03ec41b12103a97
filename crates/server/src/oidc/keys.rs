//! Each issuer's keys: kept while it is down, fetched again when they rotate, and never fetched
//! faster than a fixed pace, whatever callers send.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Header};
use statekeep_db::{Single, Store, change, columns, insert, sql};
use statekeep_error::{Error, Result, unauthenticated};
use statekeep_policy::Issuer;

use super::fetch::fetch;

/// How soon a key that its issuer has withdrawn stops working.
const FRESH_FOR: Duration = Duration::from_secs(5 * 60);
const PACE: Duration = Duration::from_secs(10);
/// Fetches that may come at once, so that a rotation just after a fetch is not kept waiting.
const BURST: u32 = 3;

#[derive(Default)]
pub struct IssuerKeys(Mutex<HashMap<String, Arc<Cache>>>);

#[derive(Default)]
struct Cache {
    held: Mutex<Held>,
    fetching: tokio::sync::Mutex<()>,
}

#[derive(Clone, Default)]
struct Held {
    keys: Arc<Vec<Jwk>>,
    fetched_at: Option<Instant>,
    failing: bool,
    attempts: u64,
    /// When the fetches so far would have ended, had each taken [`PACE`].
    booked_until: Option<Instant>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn candidates<'a>(keys: &'a [Jwk], header: &'a Header) -> impl Iterator<Item = &'a Jwk> {
    keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid)
}

fn is_signed(keys: &[Jwk], header: &Header, signed: &str, signature: &str) -> bool {
    let verifies = |key: DecodingKey| {
        key.family() == header.alg.family()
            && jsonwebtoken::crypto::verify(signature, signed.as_bytes(), &key, header.alg)
                .unwrap_or(false)
    };
    candidates(keys, header).any(|key| DecodingKey::from_jwk(key).is_ok_and(verifies))
}

impl IssuerKeys {
    pub async fn verify(
        &self,
        store: &Store,
        issuer: &Issuer,
        header: &Header,
        signed: &str,
        signature: &str,
    ) -> Result<()> {
        let fits = |keys: &[Jwk]| is_signed(keys, header, signed, signature);
        let keys = match &issuer.keys {
            Some(keys) if fits(keys) => return Ok(()),
            Some(keys) => Arc::new(keys.clone()),
            None => {
                let cache = lock(&self.0).entry(issuer.url.clone()).or_default().clone();
                let held = lock(&cache.held).clone();
                let is_fresh = held.fetched_at.is_some_and(|time| time.elapsed() < FRESH_FOR);
                if (is_fresh || held.failing) && fits(&held.keys) {
                    // An issuer that is known to be down must not keep its callers waiting.
                    if !is_fresh && held.may_fetch() {
                        let store = store.clone();
                        let issuer = issuer.clone();
                        tokio::spawn(
                            async move { cache.refresh(&store, &issuer, held.attempts).await },
                        );
                    }
                    return Ok(());
                }
                let keys = cache.refresh(store, issuer, held.attempts).await;
                if fits(&keys) {
                    return Ok(());
                }
                keys
            }
        };
        if keys.is_empty() {
            let message = format!(
                "the keys of {} cannot be fetched, so no token of it can be checked; the server's log has the cause",
                issuer.url
            );
            return Err(Error { message, ..Error::unavailable("an issuer's keys are unknown") });
        }
        Err(unauthenticated(match candidates(&keys, header).next() {
            Some(_) => "the token's signature is not its issuer's; check that it was passed whole",
            None => {
                "the token's signature is by a key that its issuer does not publish, or did not 10 seconds ago; try again with a new token"
            }
        }))
    }
}

impl Held {
    fn may_fetch(&self) -> bool {
        self.booked_until.is_none_or(|time| time <= Instant::now() + PACE * (BURST - 1))
    }
}

impl Cache {
    /// Callers that arrive during a fetch share it: `seen` is the count of attempts that they saw.
    async fn refresh(&self, store: &Store, issuer: &Issuer, seen: u64) -> Arc<Vec<Jwk>> {
        let _turn = self.fetching.lock().await;
        let mut held = lock(&self.held).clone();
        if held.attempts != seen || !held.may_fetch() {
            return held.keys;
        }
        held.attempts += 1;
        held.booked_until = held.booked_until.max(Some(Instant::now())).map(|time| time + PACE);
        let stored = match fetch(issuer).await {
            Ok(keys) => {
                (held.fetched_at, held.failing) = (Some(Instant::now()), false);
                let before = std::mem::replace(&mut held.keys, Arc::new(keys));
                if before == held.keys { Ok(()) } else { save(store, issuer, &held.keys).await }
            }
            Err(cause) => {
                tracing::warn!(
                    issuer = issuer.name,
                    cause,
                    "an issuer's keys could not be fetched"
                );
                held.failing = true;
                load(store, issuer)
                    .await
                    .map(|keys| held.keys = keys.map_or(held.keys.clone(), Arc::new))
            }
        };
        if let Err(error) = stored {
            tracing::error!(issuer = issuer.name, %error, "an issuer's stored keys are out of reach");
        }
        *lock(&self.held) = held.clone();
        held.keys
    }
}

async fn save(store: &Store, issuer: &Issuer, keys: &[Jwk]) -> Result<()> {
    let row = columns! { url: &issuer.url, keys: serde_json::to_string(keys)? };
    let upsert =
        insert("issuer_keys", row).push("ON CONFLICT (url) DO UPDATE SET keys = excluded.keys");
    change!(store, issuer.url, [], |tx| upsert.execute(tx).await.map(drop)).await
}

/// The latest that any replica has fetched.
async fn load(store: &Store, issuer: &Issuer) -> Result<Option<Vec<Jwk>>> {
    let query = sql("SELECT keys AS value FROM issuer_keys WHERE url = $1").bind(&issuer.url);
    let stored = query.optional(&mut store.read().await?).await?;
    Ok(stored.map(|Single::<String>(json)| serde_json::from_str(&json)).transpose()?)
}
