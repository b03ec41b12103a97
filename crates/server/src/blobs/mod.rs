//! Sealed content: the only code that stores, opens and destroys states and plan files.

pub mod upload;

use bytes::Bytes;
use statekeep_api::{Code, StatePath};
use statekeep_db::{Connection, Single, Sql, Transaction, columns, from_row, insert, sql};
use statekeep_error::{Error, Result};
use statekeep_formats::state::{Header, NotAState};
use statekeep_seal::{Compressed, ContentHash, ContentKey, Envelope, Kind, OwnerKind, Slot};
use tokio::task::spawn_blocking;

use crate::app::App;
use crate::load::{SMALL, Share, compute};
use crate::states::State;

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
pub struct BlobRef {
    pub content_id: String,
    pub wrapped_key: Vec<u8>,
    pub digest: String,
    pub size: i64,
}

from_row!(BlobRef { content_id, wrapped_key, digest, size });

/// One piece of a state's content.
#[derive(Clone, Copy)]
pub struct BlobOwner<'a> {
    pub state: &'a State,
    pub kind: OwnerKind,
    pub number: i64,
}

pub fn not_a_state(cause: NotAState) -> Error {
    let message = format!(
        "the upload is not a state: {cause}. Send a file that Terraform or OpenTofu wrote, unchanged"
    );
    Error::invalid(Code::NotAState, message)
}

impl Sealed<()> {
    pub async fn plan(content: Bytes) -> Result<Self> {
        Self::unread(Kind::Plan, content).await
    }

    pub async fn unread(kind: Kind, content: Bytes) -> Result<Self> {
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
        let size = content.len() as i64;
        let shared = content.clone();
        let reading =
            compute(size as usize, move || (Header::read(&shared), ContentHash::of(&shared)));
        let sealing = compute(size as usize, move || Envelope::seal(Kind::State, &content));
        let (sealed, (header, hash)) = tokio::try_join!(sealing, reading)?;
        let (envelope, key) = sealed?;
        Ok(Self { header: header.map_err(not_a_state)?, size, hash, envelope, key })
    }

    /// False as well when the other's key is damaged: that must not stop a write.
    pub async fn is_same_as(
        &self,
        app: &App,
        owner: BlobOwner<'_>,
        blob: &BlobRef,
    ) -> Result<bool> {
        match owner.key(app, blob).await {
            Ok(key) => Ok(self.size == blob.size && key.digest(self.hash) == blob.digest),
            Err(error) if error.is_damage() => Ok(false),
            Err(error) => Err(error),
        }
    }
}

impl<H> Sealed<H> {
    pub fn keeping_digest_of(self, old: ContentKey) -> Self {
        Self { key: self.key.with_salt_of(old), ..self }
    }

    pub async fn insert(
        self,
        app: &App,
        tx: &mut Transaction,
        owner: BlobOwner<'_>,
    ) -> Result<BlobRef> {
        let wrapped_key =
            owner.state.open_key(app).await?.wrap_content_key(&self.key, owner.slot())?;
        let content_id = self.envelope.id;
        for (number, chunk) in (0..).zip(self.envelope.chunks) {
            let row = columns! { content_id: &content_id, number: number, data: chunk };
            insert("chunks", row).execute(tx).await?;
        }
        Ok(BlobRef { content_id, wrapped_key, digest: self.key.digest(self.hash), size: self.size })
    }
}

impl BlobRef {
    pub async fn destroy(self, tx: &mut Transaction) -> Result<()> {
        destroy(tx, &self.content_id).await
    }

    /// Completes `UPDATE table` with these columns, for a row of `path`.
    pub fn set_in(self, update: Sql, path: &StatePath) -> Sql {
        let update = update
            .push("SET content_id = $1, wrapped_key = $2, digest = $3, size = $4 WHERE path = $5");
        update
            .bind(self.content_id)
            .bind(self.wrapped_key)
            .bind(self.digest)
            .bind(self.size)
            .bind(path)
    }
}

pub async fn destroy(tx: &mut Transaction, content_id: &str) -> Result<()> {
    sql("DELETE FROM chunks WHERE content_id = $1").bind(content_id).execute(tx).await.map(drop)
}

/// Destroys the content of every version up to and including `through`.
pub async fn destroy_versions(tx: &mut Transaction, path: &StatePath, through: i64) -> Result<()> {
    let delete = sql(
        "DELETE FROM chunks WHERE content_id IN (SELECT content_id FROM versions WHERE path = $1 AND version <= $2)",
    );
    delete.bind(path).bind(through).execute(tx).await.map(drop)
}

impl<'a> BlobOwner<'a> {
    /// Every version of the state, oldest first, and then every write that waits in quarantine.
    pub async fn all(db: &mut Connection, state: &'a State) -> Result<Vec<Self>> {
        let versions =
            state.versions().map(|number| Self { state, kind: OwnerKind::Version, number });
        Ok(versions.chain(Self::quarantined(db, state).await?).collect())
    }

    pub async fn plans(db: &mut Connection, state: &'a State) -> Result<Vec<Self>> {
        let stored =
            sql("SELECT number AS value FROM plans WHERE path = $1 AND content_id IS NOT NULL");
        let stored = stored.bind(&state.path).all(db).await?.into_iter();
        Ok(stored.map(|Single(number)| Self { state, kind: OwnerKind::Plan, number }).collect())
    }

    pub async fn quarantined(db: &mut Connection, state: &'a State) -> Result<Vec<Self>> {
        let pending = sql(
            "SELECT id AS value FROM quarantine WHERE path = $1 AND status = 'pending' ORDER BY id",
        );
        let pending = pending.bind(&state.path).all(db).await?.into_iter();
        Ok(pending
            .map(|Single(number)| Self { state, kind: OwnerKind::Quarantined, number })
            .collect())
    }

    /// Its number as a version, or else as a quarantined write.
    pub fn numbers(&self) -> (Option<i64>, Option<i64>) {
        let on = |kind| Some(self.number).filter(|_| self.kind == kind);
        (on(OwnerKind::Version), on(OwnerKind::Quarantined))
    }

    pub fn slot(&self) -> Slot<'_> {
        Slot { owner_kind: self.kind, path: self.state.path.as_str(), number: self.number }
    }

    pub fn content_kind(&self) -> Kind {
        if self.kind == OwnerKind::Plan { Kind::Plan } else { Kind::State }
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        let noun = match self.kind {
            OwnerKind::Version => "version",
            OwnerKind::Quarantined => "quarantined write",
            OwnerKind::Plan => "stored plan",
        };
        Error::damaged(format!("{noun} {} of {}", self.number, self.state.path), cause)
    }

    pub async fn key(&self, app: &App, blob: &BlobRef) -> Result<ContentKey> {
        let opened =
            self.state.open_key(app).await?.open_content_key(&blob.wrapped_key, self.slot());
        opened.map_err(|cause| self.damaged(cause))
    }

    /// The bytes that were written.
    pub async fn open(&self, app: &App, blob: &BlobRef) -> Result<Bytes> {
        let compressed = self.unseal(app, blob).await?;
        let inflated = compute(compressed.size(), move || compressed.whole()).await?;
        inflated.map(Bytes::from).map_err(|cause| self.damaged(cause))
    }

    /// For sending on. It waits until there is memory for it.
    pub async fn download(&self, app: &App, blob: &BlobRef) -> Result<Download> {
        let mut share = Share::default();
        if blob.size as usize > SMALL {
            let stored = sql(
                "SELECT CAST(coalesce(sum(length(data)), 0) AS BIGINT) AS value FROM chunks WHERE content_id = $1",
            );
            let Single::<i64>(stored) =
                stored.bind(&blob.content_id).one(&mut app.store.read().await?).await?;
            share = app.downloads.take(stored as u64).await;
        }
        Ok(Download { content: self.unseal(app, blob).await?, share })
    }

    async fn unseal(&self, app: &App, blob: &BlobRef) -> Result<Compressed> {
        let mut opened = self.open_as_seen(app, blob).await;
        // A purge or a rotation may replace the keys and then the content after their rows are read.
        for _ in 0..3 {
            if !opened.as_ref().is_err_and(Error::is_damage) {
                break;
            }
            let mut db = app.store.read().await?;
            let state = &State::require(&mut db, &self.state.path).await?;
            if self.kind == OwnerKind::Version && self.number < state.first_version {
                return Err(state.removed(self.number));
            }
            let Some(blob) = self.find(&mut db).await? else { break };
            drop(db);
            opened = BlobOwner { state, ..*self }.open_as_seen(app, &blob).await;
        }
        opened
    }

    /// `None` once a quarantined write is resolved, or a plan is over.
    pub async fn find(&self, db: &mut Connection) -> Result<Option<BlobRef>> {
        let query = sql(match self.kind {
            OwnerKind::Version => "SELECT * FROM versions WHERE path = $1 AND version = $2",
            OwnerKind::Quarantined => {
                "SELECT * FROM quarantine WHERE path = $1 AND id = $2 AND status = 'pending'"
            }
            OwnerKind::Plan => {
                "SELECT content_id, wrapped_key, digest, size FROM plans WHERE path = $1 AND number = $2 AND content_id IS NOT NULL"
            }
        });
        query.bind(&self.state.path).bind(self.number).optional(db).await
    }

    async fn open_as_seen(&self, app: &App, blob: &BlobRef) -> Result<Compressed> {
        let key = self.key(app, blob).await?;
        let query = sql("SELECT data AS value FROM chunks WHERE content_id = $1 ORDER BY number");
        let rows = query.bind(&blob.content_id).all(&mut app.store.read().await?).await?;
        let chunks: Vec<Vec<u8>> = rows.into_iter().map(|Single(chunk)| chunk).collect();
        let stored = chunks.iter().map(Vec::len).sum::<usize>();

        let envelope = Envelope { kind: self.content_kind(), id: blob.content_id.clone(), chunks };
        let size = blob.size as usize;
        // Decrypting is several times quicker than other work.
        let opened = compute(stored / 4, move || envelope.unseal(&key, size)).await?;
        opened.map_err(|cause| self.damaged(cause))
    }
}
