//! The server's keys, and content sealed under them.

pub mod content;
pub mod replace;
pub mod verify;

use statekeep_api::Time;
use statekeep_seal::provider::{RootKey, RootWrapped};
use statekeep_seal::{FingerprintKey, SigningKey};

use crate::error::{Error, Result};
use crate::store::{Connection, FromRow, Row, Transaction, columns, insert, sql};

const SIGNING: &str = "audit-signing";
const FINGERPRINTS: &str = "fingerprints";

pub struct Keys {
    pub root: RootKey,
    pub signing: SigningKey,
    pub fingerprints: FingerprintKey,
}

impl FromRow for RootWrapped {
    fn from_row(row: &Row) -> Result<Self> {
        Ok(Self { key_id: row.get("root_key_id")?, bytes: row.get("wrapped_key")? })
    }
}

/// The check value of the root key in use; `None` in a database that has never been started.
pub async fn check_value(db: &mut Connection) -> Result<Option<RootWrapped>> {
    sql("SELECT id AS root_key_id, check_value AS wrapped_key FROM root_keys").optional(db).await
}

pub async fn initialise(tx: &mut Transaction, root: &RootKey) -> Result<()> {
    let check = root.new_check_value().await?;
    let row = columns! { id: check.key_id, check_value: check.bytes, created_at: Time::now() };
    insert("root_keys", row).execute(tx).await?;
    let signing = SigningKey::generate_under(root).await?;
    for (purpose, key) in
        [(SIGNING, signing), (FINGERPRINTS, FingerprintKey::generate_under(root).await?)]
    {
        let row = columns! { purpose: purpose, root_key_id: key.key_id, wrapped_key: key.bytes };
        insert("server_keys", row).execute(tx).await?;
    }
    Ok(())
}

impl Keys {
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

    pub async fn load(db: &mut Connection, root: RootKey) -> Result<Self> {
        let wrapped = |purpose| sql("SELECT * FROM server_keys WHERE purpose = $1").bind(purpose);
        let signing = SigningKey::open(&root, &wrapped(SIGNING).one(db).await?).await?;
        let fingerprints =
            FingerprintKey::open(&root, &wrapped(FINGERPRINTS).one(db).await?).await?;
        Ok(Self { root, signing, fingerprints })
    }
}
