//! From an archive and its key to a store that a server can start on.

use anyhow::{Context, bail};
use serde::Serialize;
use statekeep_api::{Backup, StatePath};
use statekeep_db::{Import, Location, Single, Transaction, sql};
use statekeep_error::Result;
use statekeep_seal::provider::{FileKey, RootKeys};

use crate::audit::ship;
use crate::backups::archive::Header;
use crate::backups::{Archive, remember};
use crate::config::Config;
use crate::event::NewEvent;
use crate::keys::{Keys, StoreKeys};
use crate::operations::keys::rotation;
use crate::operations::states::retention;
use crate::states::State;
use crate::storage::Item;
use crate::{folder, plans};

#[derive(Serialize)]
pub struct Restored {
    pub backup: Backup,
    pub states: i64,
    pub versions: i64,
    /// They might have been applied since, so their approvals no longer count.
    pub voided_plans: i64,
    /// Held when the backup was taken, and so held now.
    pub locked: Vec<StatePath>,
}

/// Returns the archive's size too. Nothing is committed yet.
pub(super) async fn load(
    archive: Archive,
    roots: &RootKeys,
    location: Location<'_>,
) -> Result<(Import, u64)> {
    let schema = archive.header.schema;
    let mut archive = archive.unlock(roots).await?;
    let mut import = Import::begin(location, schema).await?;
    while let Some(part) = archive.next().await? {
        import.add(&part.table, &part.columns, part.rows).await?;
    }
    Ok((import, archive.size()))
}

async fn authenticate(item: &Item, roots: &RootKeys) -> anyhow::Result<Header> {
    let archive = Archive::read(item.open().await?).await?;
    let header = archive.header.clone();
    let mut archive = archive.unlock(roots).await?;
    while archive.next().await?.is_some() {}
    Ok(header)
}

pub async fn restore(config: &Config, item: &Item) -> anyhow::Result<Restored> {
    let roots = config.root_keys();
    let header = authenticate(item, &roots).await?;
    let place = folder::Database::claim(config)?;
    if folder::store_id(&config.data)?.is_some_and(|known| known != header.store_id) {
        bail!("{} has served another store; restore into a new data folder", config.data.display());
    }
    let archive = Archive::read(item.open().await?).await?;
    if archive.header.archive_key != header.archive_key {
        bail!("{item} changed while it was being read; nothing was restored");
    }
    let (mut import, size) = load(archive, &roots, place.location()).await?;
    let tx = import.migrated().await?;
    // A backup taken during a rotation needs a second root key.
    Keys::load(tx, StoreKeys::new(roots, config.key_cache)).await?;
    let backup =
        Backup { location: Some(item.to_string()), size: Some(size as i64), ..header.backup() };
    let restored = settle(tx, backup).await?;

    // Before the commit: a folder with these and no data refuses to start empty.
    if let Some(own) = config.own_key_file() {
        for (id, file) in header
            .root_keys
            .iter()
            .flat_map(|id| config.key_files.iter().map(move |file| (id, file)))
        {
            FileKey(file.clone())
                .copy_to(id, &own)
                .with_context(|| format!("cannot write {}", own.0.display()))?;
        }
    }
    folder::save_store_id(&config.data, &header.store_id)?;
    import.commit().await?;
    Ok(restored)
}

async fn settle(tx: &mut Transaction, backup: Backup) -> Result<Restored> {
    rotation::abandon_waiting(tx).await?;
    retention::pause(tx).await?;
    ship::rewind(tx).await?;
    let open = "SELECT count(*) AS value FROM plans WHERE content_id IS NOT NULL";
    let before = count(tx, open).await?;
    let paths = sql("SELECT DISTINCT path AS value FROM plans WHERE content_id IS NOT NULL");
    for Single::<StatePath>(path) in paths.all(tx).await? {
        let state = State::lock_existing(tx, &path).await?;
        plans::void(tx, &state, "the server was restored from a backup").await?;
    }
    let locked =
        sql("SELECT path AS value FROM locks WHERE ended_at IS NULL ORDER BY path").all(tx).await?;
    let event = NewEvent::by_server("backup.restore").with("backup_id", backup.id.as_str());
    tx.record(
        event.with("taken_at", backup.created_at.to_string()).with("audit_seq", backup.audit_seq),
    );
    Ok(Restored {
        backup: remember(tx, &backup).await?,
        states: count(tx, "SELECT count(*) AS value FROM states WHERE head >= first_version")
            .await?,
        versions: count(tx, "SELECT count(*) AS value FROM versions").await?,
        voided_plans: before - count(tx, open).await?,
        locked: locked.into_iter().map(|Single(path)| path).collect(),
    })
}

async fn count(tx: &mut Transaction, query: &'static str) -> Result<i64> {
    sql(query).one(tx).await.map(|Single(count)| count)
}
