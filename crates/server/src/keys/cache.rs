//! Opened store keys. Each is kept for a stated time, so that disabling a root key takes effect.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use statekeep_db::{Connection, FromRow, Row, Store, sql};
use statekeep_error::{Error, Result};
use statekeep_seal::StoreKey;
use statekeep_seal::provider::{RootKeys, RootWrapped};

type Answer = Result<Arc<StoreKey>, statekeep_seal::Error>;

pub struct StoredKey {
    pub number: i64,
    pub wrapped: RootWrapped,
    pub is_active: bool,
}

impl FromRow for StoredKey {
    fn from_row(row: &Row) -> Result<Self> {
        let wrapped =
            RootWrapped { root_key: row.get("root_key")?, bytes: row.get("wrapped_key")? };
        let is_active = row.get::<Option<i64>>("activated_at")?.is_some();
        Ok(Self { number: row.get("number")?, wrapped, is_active })
    }
}

impl StoredKey {
    /// Newest first.
    pub async fn all(db: &mut Connection) -> Result<Vec<Self>> {
        sql("SELECT * FROM store_keys ORDER BY number DESC").all(db).await
    }
}

pub struct StoreKeys {
    pub roots: Arc<RootKeys>,
    pub lifetime: Duration,
    entries: Mutex<BTreeMap<i64, Arc<Entry>>>,
}

struct Entry {
    wrapped: RootWrapped,
    /// Callers share one request to the key service.
    asking: tokio::sync::Mutex<()>,
    held: Mutex<Held>,
}

#[derive(Default)]
struct Held {
    key: Option<(Instant, Arc<StoreKey>)>,
    /// While it stands, callers are refused at once and only [`StoreKeys::renew`] asks again.
    refusal: Option<statekeep_seal::Error>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Entry {
    fn answer(&self, lifetime: Duration) -> Option<Answer> {
        let mut held = locked(&self.held);
        held.key.take_if(|(asked, _)| asked.elapsed() >= lifetime);
        let key = held.key.as_ref().map(|(_, key)| Ok(key.clone()));
        key.or_else(|| held.refusal.clone().map(Err))
    }

    async fn ask(&self, roots: &RootKeys) -> Answer {
        let asked = Instant::now();
        let answer = roots.open(&self.wrapped).await.map(Arc::new);
        let mut held = locked(&self.held);
        match &answer {
            Ok(key) => *held = Held { key: Some((asked, key.clone())), refusal: None },
            Err(error) => held.refusal = Some(error.clone()),
        }
        answer
    }
}

impl StoreKeys {
    pub fn new(roots: Arc<RootKeys>, lifetime: Duration) -> Self {
        Self { roots, lifetime, entries: Mutex::default() }
    }

    pub async fn get(&self, store: &Store, number: i64) -> Result<Arc<StoreKey>> {
        if self.entry(number).is_none() {
            self.follow(&mut store.read().await?).await?;
        }
        let missing = || Error::damaged(format!("store key {number}"), "its record is missing");
        self.open(&*self.entry(number).ok_or_else(missing)?).await.map_err(Error::key_unavailable)
    }

    /// Asks the root key itself, whatever is cached.
    pub async fn prove(&self, store: &Store, number: i64) -> Result<()> {
        self.get(store, number).await?;
        let Some(entry) = self.entry(number) else { return Ok(()) };
        entry.ask(&self.roots).await.map(drop).map_err(Error::key_unavailable)
    }

    pub(super) async fn open_all(
        &self,
        db: &mut Connection,
    ) -> Result<BTreeMap<i64, Arc<StoreKey>>> {
        let mut opened = BTreeMap::new();
        for StoredKey { number, wrapped, is_active } in self.follow(db).await? {
            let Some(entry) = self.entry(number).filter(|_| is_active) else { continue };
            let explain = |error| super::explain("the database", &wrapped.root_key, error);
            opened.insert(number, self.open(&entry).await.map_err(explain)?);
        }
        Ok(opened)
    }

    /// Takes in new store keys, and forgets retired ones.
    pub async fn follow(&self, db: &mut Connection) -> Result<Vec<StoredKey>> {
        let stored = StoredKey::all(db).await?;
        let mut entries = locked(&self.entries);
        let newest = stored.first();
        // A newer one was taken in by a later read than this one.
        let is_newer = |number: &i64| newest.is_some_and(|key| key.number < *number);
        let is_stored = |number: &i64| stored.iter().any(|key| key.number == *number);
        entries.retain(|number, _| is_stored(number) || is_newer(number));
        for StoredKey { number, wrapped, .. } in &stored {
            let entry = || Entry {
                wrapped: wrapped.clone(),
                asking: Default::default(),
                held: Default::default(),
            };
            entries.entry(*number).or_insert_with(|| Arc::new(entry()));
        }
        drop(entries);
        Ok(stored)
    }

    /// Asks again for each key that is past half its time, so that no request has to wait.
    pub async fn renew(&self) {
        let entries: Vec<_> = locked(&self.entries).values().cloned().collect();
        for entry in entries {
            let _turn = entry.asking.lock().await;
            entry.answer(self.lifetime);
            let (age, was_refused) = {
                let held = locked(&entry.held);
                (held.key.as_ref().map(|(asked, _)| asked.elapsed()), held.refusal.is_some())
            };
            if age.is_some_and(|age| age < self.lifetime / 2) {
                continue;
            }
            let root_key = &entry.wrapped.root_key;
            match entry.ask(&self.roots).await {
                Err(error) if !was_refused => {
                    tracing::error!(root_key, %error, "a root key cannot be used")
                }
                Ok(_) if was_refused => tracing::info!(root_key, "a root key can be used again"),
                _ => {}
            }
        }
    }

    /// Whether every root key answered when it was last asked.
    pub fn are_answering(&self) -> bool {
        locked(&self.entries).values().all(|entry| locked(&entry.held).refusal.is_none())
    }

    pub fn newest_open(&self) -> i64 {
        let entries = locked(&self.entries);
        let mut open =
            entries.iter().filter(|(_, entry)| matches!(entry.answer(self.lifetime), Some(Ok(_))));
        open.next_back().map_or(0, |(number, _)| *number)
    }

    fn entry(&self, number: i64) -> Option<Arc<Entry>> {
        locked(&self.entries).get(&number).cloned()
    }

    async fn open(&self, entry: &Entry) -> Answer {
        if let Some(answer) = entry.answer(self.lifetime) {
            return answer;
        }
        let _turn = entry.asking.lock().await;
        match entry.answer(self.lifetime) {
            Some(answer) => answer,
            None => entry.ask(&self.roots).await,
        }
    }
}
