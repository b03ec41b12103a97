//! The policy. A starting server installs it in the database and every replica follows that
//! copy, so that they cannot disagree for longer than one refresh.

use std::sync::{Arc, PoisonError, RwLock};

use statekeep_api::{Code, Time};
use statekeep_db::{Connection, Store, Transaction, columns, from_row, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::Policy;

use crate::event::NewEvent;

struct Installed {
    number: i64,
    document: String,
}

from_row!(Installed { number, document });

async fn latest(db: &mut Connection) -> Result<Option<Installed>> {
    sql("SELECT * FROM policies ORDER BY number DESC LIMIT 1").optional(db).await
}

/// Does nothing when the same policy is in force, and refuses a weaker one unless `may_weaken`.
pub async fn install(tx: &mut Transaction, policy: &Policy, may_weaken: bool) -> Result<()> {
    let latest = latest(tx).await?;
    let document = serde_json::to_string(policy)?;
    if latest.as_ref().is_some_and(|latest| latest.document == document) {
        return Ok(());
    }
    let weakened = match latest.as_ref().map(|latest| serde_json::from_str(&latest.document)) {
        None => Vec::new(),
        Some(Ok(old)) => policy.weaker_than(&old),
        Some(Err(_)) => vec!["the policy in force cannot be read, so it may be stricter".into()],
    };
    if !weakened.is_empty() && !may_weaken {
        let message = format!(
            "this start would weaken the policy in force:\n  {}\nCheck that --config names the current file. If the change is meant, start once with --weaken-policy",
            weakened.join("\n  ")
        );
        return Err(Error::conflict(Code::WeakerPolicy, message));
    }
    let number = latest.map_or(1, |latest| latest.number + 1);
    let row = columns! { number: number, document: document, installed_at: Time::now() };
    insert("policies", row).execute(tx).await?;
    let policy = serde_json::to_value(policy)?;
    let event = NewEvent::by_server("policy.install").with("number", number).with("policy", policy);
    tx.record(event.with("weakened", Some(weakened).filter(|all| !all.is_empty())));
    Ok(())
}

pub struct CurrentPolicy(RwLock<Arc<Policy>>);

impl CurrentPolicy {
    pub fn new(policy: Policy) -> Self {
        Self(RwLock::new(Arc::new(policy)))
    }

    pub fn get(&self) -> Arc<Policy> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn refresh(&self, store: &Store) -> Result<()> {
        if let Some(Installed { document, .. }) = latest(&mut store.read().await?).await? {
            let policy = Arc::new(serde_json::from_str(&document)?);
            *self.0.write().unwrap_or_else(PoisonError::into_inner) = policy;
        }
        Ok(())
    }
}
