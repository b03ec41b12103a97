//! Restoring an archive in a place of its own, and decrypting everything in it.

use std::path::Path;
use std::sync::Arc;

use statekeep_api::words::tidy;
use statekeep_api::{ArchiveQuery, Backup, Code, Paging, Rehearsal, Reopened, Time, WhichBackup};
use statekeep_db::{Location, Single, Store, change, from_row, sql};
use statekeep_error::{Error, Result};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::provider::RootKeys;

use super::restore;
use crate::app::{App, Services};
use crate::audit;
use crate::authorize::perform;
use crate::backups::create::storage_failed;
use crate::backups::schedule::audited;
use crate::backups::{Archive, SUBJECT, event, kept, remember, schedule};
use crate::config::Config;
use crate::config::backups::BackupTask;
use crate::event::SERVER;
use crate::keys::{Keys, StoreKeys};
use crate::operations::keys::verify;
use crate::storage::{Item, Reader};

const SCRATCH: &str = "rehearsal-";
/// Each gives the context that its records were sealed with.
const RECORDS: [&str; 6] = [
    "SELECT rowid AS place, 'plan-facts/' || id AS context, facts AS sealed FROM plans",
    "SELECT rowid AS place, 'plan-outline/' || id AS context, outline AS sealed FROM plans",
    "SELECT rowid AS place, 'plan-details/' || id AS context, details AS sealed FROM plans",
    "SELECT rowid AS place, 'run-report/' || id AS context, report AS sealed FROM runs",
    "SELECT rowid AS place, 'needle/' || fingerprint AS context, needle AS sealed FROM secrets",
    "SELECT rowid AS place, 'scan/' || shelf || '/' || number || '/' || path AS context, report AS sealed FROM scans",
];

struct Record {
    place: i64,
    context: String,
    sealed: Vec<u8>,
}

from_row!(Record { place, context, sealed });

/// Removes what a killed server's rehearsal has left.
pub fn clear_scratch(data: &Path) -> std::io::Result<()> {
    for entry in std::fs::read_dir(data)? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with(SCRATCH) && entry.file_type()?.is_dir() {
            std::fs::remove_dir_all(entry.path())?;
        }
    }
    Ok(())
}

async fn rehearse(archive: Archive, roots: Arc<RootKeys>, under: &Path) -> Result<Rehearsal> {
    let no_room =
        |cause| Error::fault(format!("cannot make a folder in {}: {cause}", under.display()));
    let scratch = tempfile::Builder::new().prefix(SCRATCH).tempdir_in(under).map_err(no_room)?;
    let file = scratch.path().join("statekeep.db");
    let mut backup = archive.header.backup();
    let (import, size) = restore::load(archive, &roots, Location::Sqlite(&file)).await?;
    import.commit().await?;
    backup.size = Some(size as i64);

    let config = Config::new(scratch.path().into());
    let store = Store::open(Location::Sqlite(&file)).await?;
    let checked = async {
        let keys =
            Keys::load(&mut store.read().await?, StoreKeys::new(roots, config.key_cache)).await?;
        let catalog = statekeep_scan::Catalog::built_in();
        check(&Services::new(&config, store.clone(), keys, catalog), backup).await
    };
    let rehearsal = checked.await;
    store.close().await;
    rehearsal
}

async fn check(copy: &App, backup: Backup) -> Result<Rehearsal> {
    let mut reopened = Reopened::default();
    let mut after = None;
    loop {
        let page = verify::check_page(copy, Paging { after, limit: None }).await?;
        reopened.add(page.checks);
        after = page.next;
        if after.is_none() {
            break;
        }
    }
    let records = check_records(copy, &mut reopened).await?;
    let chain = audit::check_chain(copy).await?;
    chain
        .problems
        .into_iter()
        .for_each(|flaw| reopened.note(format!("audit log: {}", flaw.message)));
    let states = sql("SELECT count(*) AS value FROM states WHERE head >= first_version");
    let Single(states) = states.one(&mut copy.store.read().await?).await?;
    Ok(Rehearsal {
        ok: reopened.damaged == 0,
        backup,
        states,
        events: chain.events as i64,
        records,
        reopened,
    })
}

async fn check_records(copy: &App, reopened: &mut Reopened) -> Result<i64> {
    let mut db = copy.store.read().await?;
    let mut count = 0;
    for query in RECORDS {
        let mut after = Some(0);
        while let Some(place) = after {
            let next =
                sql(query).push("WHERE rowid > $1 AND sealed IS NOT NULL ORDER BY rowid LIMIT 50");
            let records: Vec<Record> = next.bind(place).all(&mut db).await?;
            after = records.last().map(|record| record.place);
            for Record { context, sealed, .. } in records {
                count += 1;
                if let Err(cause) = copy.keys.fingerprints.unseal(&sealed, &context) {
                    reopened.note(Error::damaged(format!("the record {context}"), cause).message);
                }
            }
        }
    }
    Ok(count)
}

/// With no server, and so with no record.
pub async fn verify_alone(config: &Config, item: &Item) -> anyhow::Result<Rehearsal> {
    let archive = Archive::read(item.open().await?).await?;
    let mut rehearsal = rehearse(archive, config.root_keys(), &std::env::temp_dir()).await?;
    rehearsal.backup.location = Some(item.to_string());
    Ok(rehearsal)
}

pub async fn verify_upload(
    app: &App,
    actor: &Actor,
    query: ArchiveQuery,
    upload: Reader,
) -> Result<Rehearsal> {
    perform(app, actor, Operation::VerifyBackup, Scope::Everywhere, async {
        let archive = Archive::read(upload).await?;
        let Single::<String>(store_id) = sql("SELECT id AS value FROM store").one(&mut app.store.read().await?).await?;
        if archive.header.store_id != store_id {
            let message = "the archive is of another server's store. Verify it there, or alone with --key-file or --config";
            return Err(Error::conflict(Code::OtherStore, message));
        }
        let id = archive.header.id.clone();
        let location = tidy(query.location.as_deref().unwrap_or("an upload"));
        let rehearsed = rehearse(archive, app.keys.store.roots.clone(), &app.data).await;
        // A damaged copy elsewhere says nothing against the one on record.
        let mut on_record = kept(&mut app.store.read().await?).await?.into_iter();
        let mut rehearsal = match on_record.find(|backup| backup.id == id && backup.location.as_ref() == Some(&location)) {
            Some(backup) => or_failure(rehearsed, backup)?,
            None => rehearsed?,
        };
        rehearsal.backup.location = Some(location);
        record(app, Some(actor), rehearsal).await
    })
    .await
}

pub async fn verify_stored(app: &App, actor: &Actor, which: WhichBackup) -> Result<Rehearsal> {
    perform(
        app,
        actor,
        Operation::VerifyBackup,
        Scope::Everywhere,
        stored_as(app, Some(actor), which.id),
    )
    .await
}

pub(super) async fn stored_as(
    app: &App,
    actor: Option<&Actor>,
    id: Option<String>,
) -> Result<Rehearsal> {
    let folder = schedule::folder(app)?;
    let backups = kept(&mut app.store.read().await?).await?.into_iter();
    let mut wanted = backups.filter(|backup| id.as_ref().is_none_or(|id| *id == backup.id));
    let found = wanted.find_map(|backup| Some((folder.find(backup.location.as_ref()?)?, backup)));
    let (item, backup) = found.ok_or_else(|| {
        Error::conflict(
            Code::NoSuchBackup,
            "the server has stored no such backup; see `statekeep backup list`",
        )
    })?;
    let rehearsed = async {
        if item.is_missing().await {
            return Err(Error::invalid(Code::BadArchive, format!("{item} is gone")));
        }
        let archive = Archive::read(item.open().await.map_err(storage_failed)?).await?;
        if archive.header.id != backup.id {
            return Err(Error::invalid(
                Code::BadArchive,
                format!("{item} holds another backup than the one put there"),
            ));
        }
        rehearse(archive, app.keys.store.roots.clone(), &app.data).await
    };
    record(app, actor, or_failure(rehearsed.await, backup.clone())?).await
}

/// An error that is the archive's fault is the rehearsal's result.
fn or_failure(rehearsed: Result<Rehearsal>, backup: Backup) -> Result<Rehearsal> {
    match rehearsed {
        Err(error)
            if [Code::BadArchive, Code::WrongKey].contains(&error.code) || error.is_damage() =>
        {
            let mut reopened = Reopened::default();
            reopened.note(error.message);
            Ok(Rehearsal { ok: false, backup, states: 0, events: 0, records: 0, reopened })
        }
        other => other,
    }
}

async fn record(app: &App, actor: Option<&Actor>, mut rehearsal: Rehearsal) -> Result<Rehearsal> {
    let backup = &mut rehearsal.backup;
    backup.verified_by = Some(actor.map_or(SERVER, |actor| &actor.name).into());
    (backup.verified_at, backup.failed_rehearsal) = (Some(Time::now()), !rehearsal.ok);
    let mut event = event(actor, Operation::VerifyBackup).with("backup_id", backup.id.as_str());
    if let Some(first) = rehearsal.reopened.damage.first() {
        event = event.refused(&Error::unsound(first.clone()));
    }
    change!(app.store, SUBJECT, [], |tx| {
        tx.record(
            event
                .with("versions", rehearsal.reopened.versions)
                .with("damaged", rehearsal.reopened.damaged),
        );
        rehearsal.backup = remember(tx, &rehearsal.backup).await?;
        Ok(rehearsal)
    })
    .await
}

pub async fn rehearse_if_due(app: &App) -> Result<()> {
    match BackupTask::Rehearsal.is_due(app).await? {
        true => audited(app, Operation::VerifyBackup, stored_as(app, None, None).await).await,
        false => Ok(()),
    }
}
