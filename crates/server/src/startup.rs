//! From a configuration to a working store, without ever starting empty over existing data.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use statekeep_api::Time;
use statekeep_seal::files::{IfExists, write_private};
use statekeep_seal::provider::{FileKey, RootKey};
use statekeep_seal::random_hex;

use crate::app::{App, Services};
use crate::audit::NewEvent;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::identity::tokens;
use crate::jobs;
use crate::keys::{self, Keys};
use crate::metrics::Metrics;
use crate::policy::{self, CurrentPolicy};
use crate::store::{Location, Single, Store, Transaction, change, columns, insert, sql};

pub const ADMIN_TOKEN_FILE: &str = "admin.token";
const ROOT_KEY_FILE: &str = "root.key";
const DATABASE_FILE: &str = "statekeep.db";
const LOCK_FILE: &str = "statekeep.lock";
/// Names the database that this folder's server has used.
const STORE_ID_FILE: &str = "store.id";

pub struct Started {
    pub app: App,
    pub key_file: PathBuf,
    pub first_start: bool,
    /// Keeps a second server off a SQLite database.
    _folder_lock: Option<File>,
}

pub async fn start(config: &Config) -> anyhow::Result<Started> {
    let data = &config.data;
    let catalog = config.catalog()?;
    let (store, _folder_lock) = open_store(config).await?;
    let mut db = store.read().await?;
    let check_value = keys::check_value(&mut db).await?;
    let store_id: Option<String> =
        sql("SELECT id AS value FROM store").optional(&mut db).await?.map(|Single(id)| id);
    drop(db);

    let key_file = config.key_file.clone().unwrap_or_else(|| data.join(ROOT_KEY_FILE));
    let needed = check_value.map(|check| check.key_id);
    if store_id.is_none() {
        require_same_store(data, None)?;
    }
    let may_create = needed.is_none() && store_id.is_none() && config.key_file.is_none();
    let root = root_key(&key_file, needed, may_create)?;

    let (policy, new_admin_token) = (config.policy.clone(), config.new_admin_token);
    let (keys, store_id, first_start) = change!(store, "", [data, key_file], |tx| {
        tx.exclude_other_starts().await?;
        let first_start = recognise_or_initialise(tx, &root, &key_file).await?;
        let Single::<String>(store_id) = sql("SELECT id AS value FROM store").one(tx).await?;
        require_same_store(&data, Some(&store_id))
            .map_err(|error| Error::fault(format!("{error:#}")))?;
        let event = NewEvent::by_server("server.start").with("release", env!("CARGO_PKG_VERSION"));
        tx.record(event.with("root_key", root.id()));
        let keys = Keys::load(tx, root).await?;
        policy::install(tx, &policy).await?;
        jobs::enqueue(tx, jobs::CHECKPOINT, "", Duration::ZERO).await?;
        jobs::enqueue(tx, jobs::SWEEP_CREDENTIALS, "", Duration::ZERO).await?;
        if first_start || new_admin_token {
            // Before the commit, so that a crash cannot leave a token that nobody has.
            save(&data.join(ADMIN_TOKEN_FILE), &tokens::mint_admin(tx).await?.token)?;
        }
        Ok((keys, store_id, first_start))
    })
    .await?;
    if !data.join(STORE_ID_FILE).exists() {
        save(&data.join(STORE_ID_FILE), &store_id)?;
    }

    let policy = CurrentPolicy::new(config.policy.clone());
    let max_state_size = config.max_state_size.as_u64();
    let app = Arc::new(Services {
        store,
        keys,
        policy,
        issuer_keys: Default::default(),
        throttle: Default::default(),
        trusted_proxies: config.trusted_proxies.clone(),
        metrics: Metrics::new(),
        catalog,
        purging: Default::default(),
        max_state_size,
    });
    Ok(Started { app, key_file, first_start, _folder_lock })
}

fn save(file: &Path, line: &str) -> Result<()> {
    write_private(file, format!("{line}\n").as_bytes(), IfExists::Replace)
        .map_err(|error| Error::fault(format!("cannot write {}: {error}", file.display())))
}

async fn open_store(config: &Config) -> anyhow::Result<(Store, Option<File>)> {
    let data = &config.data;
    let unusable =
        || format!("cannot use the data folder {}; choose another with --data", data.display());
    DirBuilder::new().recursive(true).mode(0o700).create(data).with_context(unusable)?;
    if let Some(url) = &config.database_url {
        let store = Store::open(Location::Postgres(url)).await;
        return Ok((store.context("cannot open the PostgreSQL database")?, None));
    }
    let private =
        |name| File::options().create(true).append(true).mode(0o600).open(data.join(name));
    let lock = private(LOCK_FILE).with_context(unusable)?;
    match lock.try_lock() {
        Err(TryLockError::WouldBlock) => {
            bail!(
                "another statekeep server is using {}; stop it, or use PostgreSQL for replicas",
                data.display()
            )
        }
        other => other.map_err(io::Error::from).with_context(unusable)?,
    }
    // SQLite gives its other files the mode of this one.
    private(DATABASE_FILE).with_context(unusable)?;
    let file = data.join(DATABASE_FILE);
    let store = Store::open(Location::Sqlite(&file)).await;
    Ok((store.with_context(|| format!("cannot open the database {}", file.display()))?, Some(lock)))
}

/// A lost volume or a mistyped URL would otherwise give a server that says "no state" to everyone.
fn require_same_store(data: &Path, store_id: Option<&str>) -> anyhow::Result<()> {
    let file = data.join(STORE_ID_FILE);
    match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error).with_context(|| format!("cannot read {}", file.display())),
        Ok(known) if Some(known.trim()) == store_id => Ok(()),
        Ok(_) => bail!(
            "the database is {}, but this data folder has served another. Check the database \
             setting, or put the database back. To go on with this one, remove {}",
            if store_id.is_some() { "in use" } else { "empty" },
            file.display()
        ),
    }
}

fn root_key(file: &Path, needed: Option<String>, may_create: bool) -> anyhow::Result<RootKey> {
    let name = file.display();
    let exists = file.try_exists().with_context(|| format!("cannot reach the root key {name}"))?;
    let key = match needed {
        _ if exists => {
            FileKey::load(file).with_context(|| format!("cannot use the root key {name}"))
        }
        _ if may_create => {
            FileKey::create(file).with_context(|| format!("cannot create the root key {name}"))
        }
        Some(id) => Err(anyhow!(
            "the root key {name} is missing, and the database is sealed under key {id}. Put that key \
             back, or name its place in a `key` block; a new key could open nothing"
        )),
        None => Err(anyhow!(
            "the root key {name} is missing. For a new server, make it with \
             `(umask 077; openssl rand -hex 32 > FILE)`"
        )),
    };
    Ok(RootKey::new(key?))
}

/// Returns whether this is the database's first start.
async fn recognise_or_initialise(
    tx: &mut Transaction,
    root: &RootKey,
    key_file: &Path,
) -> Result<bool> {
    let Some(check_value) = keys::check_value(tx).await? else {
        keys::initialise(tx, root).await?;
        insert("store", columns! { id: random_hex::<16>()?, created_at: Time::now() })
            .execute(tx)
            .await?;
        return Ok(true);
    };
    let name = key_file.display();
    root.check(&check_value).await.map(|()| false).map_err(|error| {
        Error::fault(match error {
            statekeep_seal::Error::WrongKey { needed, configured } => format!(
                "wrong root key: {name} holds key {configured}, but the database is sealed under \
                 {needed}. Put the right key there; nothing was changed"
            ),
            other => format!(
                "{name} is the right root key, but the database's check value is damaged ({other}); \
                 restore the database from a backup"
            ),
        })
    })
}
