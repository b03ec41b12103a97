//! Taking a backup while serving.

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use rmpv::Value as Cell;
use statekeep_api::words::tidy;
use statekeep_api::{Backup, BackupKept, Code, Time};
use statekeep_db::{SCHEMA, Single, Snapshot, TABLES, change, sql};
use statekeep_error::{Error, Kind, Result};
use statekeep_policy::{Actor, Operation, Scope};
use statekeep_seal::{StreamKey, random_hex};
use tokio::sync::mpsc;

use super::archive::{Header, Rows, Writer};
use super::{Archive, SUBJECT, event, remember, schedule};
use crate::app::App;
use crate::authorize::perform;
use crate::event;
use crate::event::SERVER;
use crate::keys::StoredKey;

const FRAME: usize = 256 << 10;
/// A reader that takes nothing for this long must not hold a snapshot for ever.
const STALL: std::time::Duration = std::time::Duration::from_secs(600);

/// The archive is written as the stream is read.
async fn take(
    app: &App,
    actor: Option<&Actor>,
) -> Result<(Header, impl Stream<Item = Result<Bytes>> + use<>)> {
    let turn = app.snapshots.clone().try_acquire_owned().map_err(|_| {
        Error::conflict(
            Code::Busy,
            "two backups are being taken already, or a purge is ending; try again shortly",
        )
    })?;
    let mut snapshot = app.store.snapshot().await?;
    let db = &mut snapshot.0;
    let mut keys = StoredKey::all(db).await?;
    keys.retain(|key| key.is_active);
    let active =
        keys.first().ok_or_else(|| Error::unsound("the database has no store key".into()))?;
    // A cached key would let backups be taken that nobody can open any more.
    app.keys.store.prove(&app.store, active.number).await?;
    let store_key = app.keys.store.get(&app.store, active.number).await?;
    let mut root_keys: Vec<_> = keys.iter().map(|key| key.wrapped.root_key.clone()).collect();
    root_keys.dedup();
    let header = Header {
        id: random_hex::<6>()?,
        store_id: sql("SELECT id AS value FROM store").one::<Single<_>>(db).await?.0,
        created_at: Time::now(),
        made_by: actor.map_or(SERVER, |actor| &actor.name).into(),
        release: env!("CARGO_PKG_VERSION").into(),
        schema: SCHEMA,
        audit_seq: sql("SELECT seq AS value FROM audit_head").one::<Single<_>>(db).await?.0,
        root_keys,
        store_key: active.wrapped.bytes.clone(),
        archive_key: StreamKey::generate_under(&store_key)?,
    };
    let (writer, start) = Writer::begin(&header, &store_key)?;
    let backup = header.backup();
    let begun = event(actor, Operation::CreateBackup);
    change!(app.store, SUBJECT, [], |tx| {
        tx.record(
            begun.with("backup_id", backup.id.as_str()).with("root_keys", backup.root_keys.clone()),
        );
        remember(tx, &backup).await
    })
    .await?;

    let (sender, mut pieces) = mpsc::channel(2);
    tokio::spawn(async move {
        let _turn = turn;
        if let Err(error) = write(snapshot, writer, start, &sender).await {
            // With the reader gone there is nobody to tell.
            let _ = sender.send_timeout(Err(error), STALL).await;
        }
    });
    Ok((header, futures_util::stream::poll_fn(move |context| pieces.poll_recv(context))))
}

async fn write(
    mut snapshot: Snapshot,
    mut writer: Writer,
    start: Bytes,
    sender: &mpsc::Sender<Result<Bytes>>,
) -> Result<()> {
    let send = |piece| async { sender.send_timeout(Ok(piece), STALL).await.map_err(Error::fault) };
    send(start).await?;
    for table in TABLES {
        let columns = snapshot.columns(table).await?;
        let mut source = snapshot.rows(table);
        let mut is_done = false;
        while !is_done {
            let mut rows = Vec::new();
            let mut size = 0;
            while size < FRAME && !is_done {
                let row = source.try_next().await?;
                is_done = row.is_none();
                size += row.iter().flatten().map(weight).sum::<usize>();
                rows.extend(row);
            }
            send(writer.rows(Rows { table: table.into(), columns: columns.clone(), rows })?)
                .await?;
        }
    }
    drop(snapshot);
    send(writer.end()?).await
}

fn weight(cell: &Cell) -> usize {
    size_of::<Cell>() + cell.as_slice().map_or(0, <[u8]>::len)
}

/// It counts as a backup once the client has [`confirm`]ed it.
pub async fn download(
    app: &App,
    actor: &Actor,
) -> Result<impl Stream<Item = Result<Bytes>> + use<>> {
    let taken =
        perform(app, actor, Operation::CreateBackup, Scope::Everywhere, take(app, Some(actor)));
    taken.await.map(|(_, pieces)| pieces)
}

pub async fn confirm(
    app: &App,
    actor: &Actor,
    BackupKept { id, location, size }: BackupKept,
) -> Result<Backup> {
    let update = sql(
        "UPDATE backups SET location = coalesce(location, $1), size = coalesce(size, $2) WHERE id = $3 RETURNING *",
    );
    let update = update.bind(tidy(&location)).bind(size).bind(tidy(&id));
    let kept = change!(app.store, SUBJECT, [], |tx| {
        update.optional(tx).await?.ok_or_else(|| {
            Error::conflict(Code::NoSuchBackup, "this server took no backup with that id")
        })
    });
    perform(app, actor, Operation::CreateBackup, Scope::Everywhere, kept).await
}

/// Takes one to the configured place.
pub async fn store(app: &App, actor: &Actor) -> Result<Backup> {
    perform(app, actor, Operation::CreateBackup, Scope::Everywhere, store_as(app, Some(actor)))
        .await
}

pub(super) async fn store_as(app: &App, actor: Option<&Actor>) -> Result<Backup> {
    let folder = schedule::folder(app)?;
    let (header, pieces) = take(app, actor).await?;
    let stamp = header.created_at.to_string().replace([':', '-'], "");
    let item = folder.item(&format!("statekeep-{stamp}-{}.backup", header.id));
    folder.remove_drafts(super::LONGEST_BACKUP);
    let stored = async {
        item.put(pieces).await.map_err(storage_failed)?;
        Archive::read(item.open().await.map_err(storage_failed)?).await?.check_whole().await
    };
    let size = match stored.await {
        Ok(size) => size,
        Err(error) => {
            // Or each retry would leave an archive that no retention knows of.
            if item.remove().await.is_ok() {
                let forget = sql("DELETE FROM backups WHERE id = $1").bind(&header.id);
                change!(app.store, SUBJECT, [], |tx| forget.execute(tx).await).await?;
            }
            return Err(error);
        }
    };
    let backup = Backup {
        location: Some(item.to_string()),
        size: Some(size as i64),
        managed: true,
        ..header.backup()
    };
    let backup = change!(app.store, SUBJECT, [], |tx| remember(tx, &backup).await).await?;
    if let Err(error) = schedule::remove_old(app).await {
        tracing::error!(%error, "an old backup could not be removed");
        app.store.record(event::NewEvent::by_server("backup.remove").refused(&error)).await?;
    }
    Ok(backup)
}

pub fn storage_failed(cause: anyhow::Error) -> Error {
    Error::new(Kind::Unavailable, Code::StorageFailed, cause.to_string())
}
