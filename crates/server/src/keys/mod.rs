//! The server's keys.
//!
//! A root key wraps a store key, which wraps each state's key, which wraps the key of each piece
//! of content.

mod cache;

use statekeep_api::{Code, StatePath, Time};
use statekeep_db::{Connection, FromRow, Row, Single, Store, Transaction, columns, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_seal::provider::{RootKeys, RootWrapped};
use statekeep_seal::{FingerprintKey, SigningKey, StateKey, StoreKey};

pub use self::cache::{StoreKeys, StoredKey};

const SIGNING: &str = "audit-signing";
const FINGERPRINTS: &str = "fingerprints";

pub struct Keys {
    pub store: StoreKeys,
    pub signing: SigningKey,
    pub fingerprints: FingerprintKey,
}

/// A key under a store key.
pub struct Wrapped {
    pub store_key: i64,
    pub bytes: Vec<u8>,
}

impl FromRow for Wrapped {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { store_key: row.get("store_key")?, bytes: row.get("wrapped_key")? })
    }
}

impl Wrapped {
    pub async fn state_key(
        keys: &Keys,
        store: &Store,
        tx: &mut Transaction,
        key: &StateKey,
        path: &StatePath,
    ) -> Result<Self> {
        let store_key = active(tx).await?;
        let wrapping = keys.store.get(store, store_key).await?;
        Ok(Self { store_key, bytes: key.wrap_under(&wrapping, path.as_str())? })
    }

    async fn of_server(db: &mut Connection, purpose: &str) -> Result<Self> {
        sql("SELECT * FROM server_keys WHERE purpose = $1").bind(purpose).one(db).await
    }
}

/// The number of the store key that wraps what is new.
pub async fn active(db: &mut Connection) -> Result<i64> {
    let query = sql("SELECT max(number) AS value FROM store_keys WHERE activated_at IS NOT NULL");
    query.one(db).await.map(|Single(number)| number)
}

pub async fn add_store_key(
    tx: &mut Transaction,
    number: i64,
    key: RootWrapped,
    activated_at: Option<Time>,
) -> Result<()> {
    let row = columns! { number: number, root_key: key.root_key, wrapped_key: key.bytes, activated_at: activated_at };
    insert("store_keys", row).execute(tx).await.map(drop)
}

/// From now on this store key wraps what is new, and the server's own keys.
pub async fn activate_store_key(
    keys: &Keys,
    store: &Store,
    tx: &mut Transaction,
    number: i64,
) -> Result<()> {
    let update = sql("UPDATE store_keys SET activated_at = $1 WHERE number = $2");
    update.bind(Time::now()).bind(number).execute(tx).await?;
    rewrap_server_keys(keys, store, tx, number).await
}

pub async fn remove_store_keys_before(tx: &mut Transaction, number: i64) -> Result<()> {
    sql("DELETE FROM store_keys WHERE number < $1").bind(number).execute(tx).await.map(drop)
}

pub async fn remove_inactive_store_keys(tx: &mut Transaction) -> Result<()> {
    sql("DELETE FROM store_keys WHERE activated_at IS NULL").execute(tx).await.map(drop)
}

pub async fn initialise(tx: &mut Transaction, roots: &RootKeys) -> Result<()> {
    let wrapped = roots.new_store_key().await.map_err(|cause| {
        Error::fault(format!(
            "{cause}. For a new server, make the key first; \
             `(umask 077; openssl rand -hex 32 > FILE)` makes a key file"
        ))
    })?;
    let key = roots.open(&wrapped).await?;
    add_store_key(tx, 1, wrapped, Some(Time::now())).await?;
    let made = [
        (SIGNING, SigningKey::generate_under(&key)?),
        (FINGERPRINTS, FingerprintKey::generate_under(&key)?),
    ];
    for (purpose, bytes) in made {
        insert("server_keys", columns! { purpose: purpose, store_key: 1, wrapped_key: bytes })
            .execute(tx)
            .await?;
    }
    Ok(())
}

async fn rewrap_server_keys(
    keys: &Keys,
    store: &Store,
    tx: &mut Transaction,
    number: i64,
) -> Result<()> {
    type Rewrap = fn(&StoreKey, &[u8], &StoreKey) -> Result<Vec<u8>, statekeep_seal::Error>;
    let new = keys.store.get(store, number).await?;
    for (purpose, rewrap) in
        [(SIGNING, SigningKey::rewrap as Rewrap), (FINGERPRINTS, FingerprintKey::rewrap)]
    {
        let wrapped = Wrapped::of_server(tx, purpose).await?;
        let old = keys.store.get(store, wrapped.store_key).await?;
        let update =
            sql("UPDATE server_keys SET store_key = $1, wrapped_key = $2 WHERE purpose = $3");
        update
            .bind(number)
            .bind(rewrap(&old, &wrapped.bytes, &new)?)
            .bind(purpose)
            .execute(tx)
            .await?;
    }
    Ok(())
}

impl Keys {
    /// Opens every store key in use, so that a missing root key stops a start and not a read.
    pub async fn load(db: &mut Connection, store: StoreKeys) -> Result<Self> {
        let signing = Wrapped::of_server(db, SIGNING).await?;
        let fingerprints = Wrapped::of_server(db, FINGERPRINTS).await?;
        let mut opened = store.open_all(db).await?;
        let damaged =
            |cause: &dyn std::fmt::Display| Error::damaged("the server's own keys", cause);
        let key = opened
            .remove(&signing.store_key)
            .ok_or_else(|| damaged(&"their store key is missing"))?;
        Ok(Self {
            signing: SigningKey::open(&key, &signing.bytes).map_err(|cause| damaged(&cause))?,
            fingerprints: FingerprintKey::open(&key, &fingerprints.bytes)
                .map_err(|cause| damaged(&cause))?,
            store,
        })
    }

    /// For what is derived from content, such as a review. `context` names its one place.
    pub fn seal(&self, record: &impl serde::Serialize, context: &str) -> Result<Vec<u8>> {
        Ok(self.fingerprints.seal(&serde_json::to_vec(record)?, context)?)
    }

    pub fn unseal<T: serde::de::DeserializeOwned>(
        &self,
        sealed: &[u8],
        context: &str,
    ) -> Result<T> {
        let json = self.fingerprints.unseal(sealed, context);
        Ok(serde_json::from_slice(&json.map_err(|cause| Error::damaged(context, cause))?)?)
    }
}

/// Why `what` does not open under the configured root keys, and what to do about it.
pub fn explain(what: &str, root_key: &str, error: statekeep_seal::Error) -> Error {
    use statekeep_seal::Error::{KeyUnavailable, WrongKey};
    let advice =
        "Put that key back, or name it in a `key` or `previous_key` block; nothing was changed";
    match error {
        WrongKey { tried, .. } => Error::invalid(
            Code::WrongKey,
            format!("wrong root key: {what} is sealed under key {root_key} ({tried}). {advice}"),
        ),
        KeyUnavailable(cause) => {
            let message = format!(
                "{what} is sealed under key {root_key}, which cannot be used ({cause}). {advice}"
            );
            Error { message, cause: None, ..Error::key_unavailable("") }
        }
        other => Error::unsound(format!(
            "{what} is damaged, whichever root key is tried: {other}. Restore a sound backup"
        )),
    }
}
