//! From a configuration to a working store, without ever starting empty over existing data.

use std::time::Duration;

use anyhow::Context;
use statekeep_db::{change, jobs};
use statekeep_error::Error;
use statekeep_seal::random_hex;

use crate::app::{App, Services};
use crate::audit::ship;
use crate::config::Config;
use crate::event::NewEvent;
use crate::folder::Database;
use crate::identity::tokens;
use crate::key_dir::KeyDir;
use crate::keys::{Keys, StoreKeys, StoredKey};
use crate::operations::backups::rehearse;
use crate::{alerts, current_policy, folder, instance, keys};

pub struct Started {
    pub app: App,
    pub first_start: bool,
    pub admin_token_file: std::path::PathBuf,
    _database: Database,
}

pub async fn start(config: &Config, key_dir: &KeyDir) -> anyhow::Result<Started> {
    let data = &config.data;
    let catalog = config.catalog()?;
    let database = Database::claim(config)?;
    key_dir.copy_keys(config)?;
    let store = database.open().await?;
    if instance::id(&mut store.read().await?).await?.is_none() {
        folder::require_same_store(data, None)?;
        if let Some(file) = config.own_key_file().filter(|file| !file.0.exists()) {
            file.create()
                .with_context(|| format!("cannot create the root key {}", file.0.display()))?;
        }
    }
    rehearse::clear_scratch(data).with_context(|| format!("cannot tidy {}", data.display()))?;

    let policy = &config.policy;
    let background = &config.background;
    let Config { new_admin_token, weaken_policy, .. } = *config;
    let store_keys = StoreKeys::new(config.root_keys(), config.key_cache);
    let (keys, id, active, first_start, admin_token_file) =
        change!(store, "", [data, key_dir, policy, background], |tx| {
            tx.exclude_other_starts().await?;
            let known = instance::id(tx).await?;
            let first_start = known.is_none() && StoredKey::all(tx).await?.is_empty();
            let id = known.map_or_else(random_hex::<16>, Ok)?;
            folder::require_same_store(&data, Some(&id))
                .map_err(|error| Error::fault(format!("{error:#}")))?;
            if first_start {
                keys::initialise(tx, &store_keys.roots).await?;
                instance::create(tx, &id).await?;
            }
            let keys = Keys::load(tx, store_keys).await?;
            let active = StoredKey::all(tx)
                .await?
                .into_iter()
                .find(|key| key.is_active)
                .map(|key| key.wrapped);
            let event =
                NewEvent::by_server("server.start").with("release", env!("CARGO_PKG_VERSION"));
            tx.record(event.with("root_key", active.as_ref().map(|key| key.root_key.as_str())));
            current_policy::install(tx, &policy, weaken_policy).await?;
            alerts::prepare(tx, &background.receivers).await?;
            ship::prepare(tx, &background.sinks).await?;
            jobs::enqueue(tx, jobs::CHECKPOINT, "", Duration::ZERO).await?;
            jobs::enqueue(tx, jobs::SWEEP_CREDENTIALS, "", Duration::ZERO).await?;
            jobs::enqueue(tx, jobs::RETAIN, "", Duration::from_secs(2)).await?;
            let mints = first_start || new_admin_token;
            let admin_token_file = key_dir
                .settle_admin_token(&id, mints)
                .map_err(|error| Error::fault(format!("{error:#}")))?;
            if mints {
                // Before the commit, so that a crash cannot leave a token that nobody has.
                folder::save(&admin_token_file, &tokens::mint_admin(tx).await?.token)?;
            }
            Ok((keys, id, active, first_start, admin_token_file))
        })
        .await?;
    folder::save_store_id(data, &id)?;
    jobs::retry_failing(&store).await?;
    if let Some(active) = active.filter(|_| !config.previous_keys.is_empty())
        && keys.store.roots.is_current(&active).await != Ok(true)
    {
        tracing::warn!(
            "the store is still under a `previous_key`; `statekeep key rotate` moves it"
        );
    }
    Ok(Started {
        app: Services::new(config, store, keys, catalog),
        first_start,
        admin_token_file,
        _database: database,
    })
}
