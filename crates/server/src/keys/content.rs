//! A state file's way into the database and out again.

use std::sync::Arc;

use bytes::Bytes;
use statekeep_formats::state::{Header, NotAState};
use statekeep_seal::{Compressed, ContentHash, ContentKey, Envelope, Kind, Shelf, Slot};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::app::App;
use crate::error::{Error, Result};
use crate::load::{Counted, SMALL, Share, compute};
use crate::plans;
use crate::states::{State, versions};
use crate::store::{Connection, Single, Transaction, columns, from_row, insert, sql};

/// A body that has arrived whole, but whose checksum may still be under way.
pub struct Upload {
    pub content: Bytes,
    pub checksum: Option<JoinHandle<Result<()>>>,
    /// Its sender asks to replace a later serial or another lineage.
    pub forced: bool,
    pub share: Arc<Share>,
}

impl Upload {
    pub fn new(content: Vec<u8>, share: Arc<Share>) -> Self {
        Self {
            content: Bytes::from_owner(Counted(content, share.clone())),
            checksum: None,
            forced: false,
            share,
        }
    }
    pub async fn checked(self) -> Result<Bytes> {
        if let Some(checksum) = self.checksum {
            checksum.await??;
        }
        Ok(self.content)
    }

    /// A wrong checksum is reported first, since it explains whatever else is wrong.
    pub async fn sealed(self) -> Result<Sealed> {
        let sealed = Sealed::new(self.content.clone()).await;
        self.checked().await.and(sealed)
    }
}

/// A state or plan that is sealed but not yet filed. Making one is the slow part of a write, so it
/// happens before the transaction opens.
pub struct Sealed<H = Header> {
    pub header: H,
    pub size: i64,
    hash: ContentHash,
    envelope: Envelope,
    key: ContentKey,
}

/// Content that has authenticated whole, and is inflated as it is sent.
pub struct Download {
    pub content: Compressed,
    pub share: Share,
}

/// The columns with which a version or quarantined write finds and opens its content.
#[derive(Clone)]
pub struct Filed {
    pub content_id: String,
    pub wrapped_key: Vec<u8>,
    pub digest: String,
    pub size: i64,
}

from_row!(Filed { content_id, wrapped_key, digest, size });

/// One piece of a state's content.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub state: &'a State,
    pub shelf: Shelf,
    pub number: i64,
}

pub fn not_a_state(cause: NotAState) -> Error {
    let message = format!(
        "the upload is not a state: {cause}. Send a file that Terraform or OpenTofu wrote, unchanged"
    );
    Error::invalid("not_a_state", message)
}

impl Sealed<()> {
    pub async fn plan(content: Bytes) -> Result<Self> {
        Self::unread(Kind::Plan, content).await
    }

    pub(super) async fn unread(kind: Kind, content: Bytes) -> Result<Self> {
        let seal = move || {
            let (envelope, key) = Envelope::seal(kind, &content)?;
            Ok(Self {
                header: (),
                size: content.len() as i64,
                hash: ContentHash::of(&content),
                envelope,
                key,
            })
        };
        spawn_blocking(seal).await?
    }
}

impl Sealed {
    pub async fn new(content: Bytes) -> Result<Self> {
        let (size, shared) = (content.len() as i64, content.clone());
        let reading =
            compute(size as usize, move || (Header::read(&shared), ContentHash::of(&shared)));
        let sealing = compute(size as usize, move || Envelope::seal(Kind::State, &content));
        let (sealed, (header, hash)) = tokio::try_join!(sealing, reading)?;
        let (envelope, key) = sealed?;
        Ok(Self { header: header.map_err(not_a_state)?, size, hash, envelope, key })
    }

    /// False as well when the other's key is damaged: that must not stop a write.
    pub async fn is_same_as(&self, app: &App, place: Place<'_>, filed: &Filed) -> Result<bool> {
        match place.key(app, filed).await {
            Ok(key) => Ok(self.size == filed.size && key.digest(self.hash) == filed.digest),
            Err(error) if error.is_damage() => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl<H> Sealed<H> {
    pub(super) fn keeping_digest_of(self, old: ContentKey) -> Self {
        Self { key: self.key.with_salt_of(old), ..self }
    }

    pub async fn file(self, app: &App, tx: &mut Transaction, place: Place<'_>) -> Result<Filed> {
        let wrapped_key =
            place.state.open_key(app).await?.wrap_content_key(&self.key, place.slot())?;
        let content_id = self.envelope.id;
        for (number, chunk) in (0..).zip(self.envelope.chunks) {
            let row = columns! { content_id: &content_id, number: number, data: chunk };
            insert("chunks", row).execute(tx).await?;
        }
        Ok(Filed { content_id, wrapped_key, digest: self.key.digest(self.hash), size: self.size })
    }
}

impl Filed {
    pub async fn destroy(self, db: &mut Connection) -> Result<()> {
        sql("DELETE FROM chunks WHERE content_id = $1")
            .bind(self.content_id)
            .execute(db)
            .await
            .map(drop)
    }
}

impl<'a> Place<'a> {
    /// Every version of the state, oldest first, and then every write that waits in quarantine.
    pub async fn all(db: &mut Connection, state: &'a State) -> Result<Vec<Self>> {
        let versions = state.versions().map(|number| Self { state, shelf: Shelf::Version, number });
        Ok(versions.chain(Self::quarantined(db, state).await?).collect())
    }

    pub(super) async fn plans(db: &mut Connection, state: &'a State) -> Result<Vec<Self>> {
        let stored = plans::stored(db, &state.path).await?.into_iter();
        Ok(stored.map(|plan| Self { state, shelf: Shelf::Plan, number: plan.number }).collect())
    }

    pub async fn quarantined(db: &mut Connection, state: &'a State) -> Result<Vec<Self>> {
        let pending = sql(
            "SELECT id AS value FROM quarantine WHERE path = $1 AND status = 'pending' ORDER BY id",
        );
        let pending = pending.bind(&state.path).all(db).await?.into_iter();
        Ok(pending
            .map(|Single(number)| Self { state, shelf: Shelf::Quarantined, number })
            .collect())
    }

    /// Its number as a version, or else as a quarantined write.
    pub fn numbers(&self) -> (Option<i64>, Option<i64>) {
        let on = |shelf| Some(self.number).filter(|_| self.shelf == shelf);
        (on(Shelf::Version), on(Shelf::Quarantined))
    }

    pub(super) fn slot(&self) -> Slot<'_> {
        Slot { shelf: self.shelf, path: self.state.path.as_str(), number: self.number }
    }

    pub(super) fn kind(&self) -> Kind {
        if self.shelf == Shelf::Plan { Kind::Plan } else { Kind::State }
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        let noun = match self.shelf {
            Shelf::Version => "version",
            Shelf::Quarantined => "quarantined write",
            Shelf::Plan => "stored plan",
        };
        Error::damaged(format!("{noun} {} of {}", self.number, self.state.path), cause)
    }

    pub(super) async fn key(&self, app: &App, filed: &Filed) -> Result<ContentKey> {
        let opened =
            self.state.open_key(app).await?.open_content_key(&filed.wrapped_key, self.slot());
        opened.map_err(|cause| self.damaged(cause))
    }

    /// The bytes that were written.
    pub async fn open(&self, app: &App, filed: &Filed) -> Result<Bytes> {
        let compressed = self.unseal(app, filed).await?;
        let inflated = compute(compressed.size(), move || compressed.whole()).await?;
        inflated.map(Bytes::from).map_err(|cause| self.damaged(cause))
    }

    /// For sending on. It waits until there is memory for it.
    pub async fn download(&self, app: &App, filed: &Filed) -> Result<Download> {
        let mut share = Share::default();
        if filed.size as usize > SMALL {
            let stored = sql(
                "SELECT CAST(coalesce(sum(length(data)), 0) AS BIGINT) AS value FROM chunks WHERE content_id = $1",
            );
            let Single::<i64>(stored) =
                stored.bind(&filed.content_id).one(&mut app.store.read().await?).await?;
            share = app.downloads.take(stored as u64).await;
        }
        Ok(Download { content: self.unseal(app, filed).await?, share })
    }

    async fn unseal(&self, app: &App, filed: &Filed) -> Result<Compressed> {
        let mut opened = self.open_as_seen(app, filed).await;
        // A purge or a rotation may replace the keys and then the content after their rows are read.
        for _ in 0..3 {
            if !opened.as_ref().is_err_and(Error::is_damage) {
                break;
            }
            let mut db = app.store.read().await?;
            let state = &State::require(&mut db, &self.state.path).await?;
            if self.shelf == Shelf::Version && self.number < state.first_version {
                return Err(versions::removed(state, self.number));
            }
            let Some(filed) = self.find(&mut db).await? else { break };
            drop(db);
            opened = Place { state, ..*self }.open_as_seen(app, &filed).await;
        }
        opened
    }

    /// `None` once a quarantined write is resolved, or a plan is over.
    pub async fn find(&self, db: &mut Connection) -> Result<Option<Filed>> {
        let query = sql(match self.shelf {
            Shelf::Version => "SELECT * FROM versions WHERE path = $1 AND version = $2",
            Shelf::Quarantined => {
                "SELECT * FROM quarantine WHERE path = $1 AND id = $2 AND status = 'pending'"
            }
            Shelf::Plan => {
                "SELECT content_id, wrapped_key, digest, size FROM plans WHERE path = $1 AND number = $2 AND content_id IS NOT NULL"
            }
        });
        query.bind(&self.state.path).bind(self.number).optional(db).await
    }

    /// Points the version or write at other content, or at its own under another key.
    pub async fn update(&self, tx: &mut Transaction, filed: Filed) -> Result<()> {
        let (update, by_number) = match self.shelf {
            Shelf::Version => ("UPDATE versions", "AND version = ?"),
            Shelf::Quarantined => ("UPDATE quarantine", "AND id = ?"),
            Shelf::Plan => ("UPDATE plans", "AND number = ?"),
        };
        let Filed { content_id, wrapped_key, digest, size } = filed;
        let update = sql(update)
            .push("SET content_id = $1, wrapped_key = $2, digest = $3, size = $4 WHERE path = $5");
        let update = update
            .bind(content_id)
            .bind(wrapped_key)
            .bind(digest)
            .bind(size)
            .bind(&self.state.path);
        update.with(by_number, Some(self.number)).execute(tx).await.map(drop)
    }

    async fn open_as_seen(&self, app: &App, filed: &Filed) -> Result<Compressed> {
        let key = self.key(app, filed).await?;
        let query = sql("SELECT data AS value FROM chunks WHERE content_id = $1 ORDER BY number");
        let rows = query.bind(&filed.content_id).all(&mut app.store.read().await?).await?;
        let chunks: Vec<Vec<u8>> = rows.into_iter().map(|Single(chunk)| chunk).collect();
        let stored = chunks.iter().map(Vec::len).sum::<usize>();

        let envelope = Envelope { kind: self.kind(), id: filed.content_id.clone(), chunks };
        let size = filed.size as usize;
        // Decrypting is several times quicker than other work.
        let opened = compute(stored / 4, move || envelope.unseal(&key, size)).await?;
        opened.map_err(|cause| self.damaged(cause))
    }
}
