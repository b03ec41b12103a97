//! A state file's way into the database and out again.

use bytes::Bytes;
use statekeep_formats::state::{Header, NotAState};
use statekeep_seal::{ContentHash, ContentKey, Envelope, Kind, Shelf, Slot, StateKey};
use tokio::task::{JoinHandle, spawn_blocking};

use crate::app::App;
use crate::error::{Error, Result};
use crate::states::State;
use crate::store::{Connection, Single, Transaction, columns, from_row, insert, sql};

/// A body that has arrived whole, but whose checksum may still be under way.
pub struct Upload {
    pub content: Bytes,
    pub checksum: Option<JoinHandle<Result<()>>>,
}

impl Upload {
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
        let seal = move || {
            let (envelope, key) = Envelope::seal(Kind::Plan, &content)?;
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
        let reading = spawn_blocking(move || (Header::read(&shared), ContentHash::of(&shared)));
        let (envelope, key) =
            spawn_blocking(move || Envelope::seal(Kind::State, &content)).await??;
        let (header, hash) = reading.await?;
        Ok(Self { header: header.map_err(not_a_state)?, size, hash, envelope, key })
    }

    /// False as well when the other's key is damaged: that must not stop a write.
    pub async fn is_same_as(&self, app: &App, place: Place<'_>, filed: &Filed) -> bool {
        self.size == filed.size
            && place.key(app, filed).await.is_ok_and(|key| key.digest(self.hash) == filed.digest)
    }
}

impl<H> Sealed<H> {
    pub async fn file(self, app: &App, tx: &mut Transaction, place: Place<'_>) -> Result<Filed> {
        let wrapped_key = place.state_key(app).await?.wrap_content_key(&self.key, place.slot())?;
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
        let pending = sql(
            "SELECT id AS value FROM quarantine WHERE path = $1 AND status = 'pending' ORDER BY id",
        );
        let pending = pending
            .bind(&state.path)
            .all(db)
            .await?
            .into_iter()
            .map(|Single(id)| (Shelf::Quarantined, id));
        let versions = (1..=state.head.unwrap_or(0)).map(|number| (Shelf::Version, number));
        Ok(versions.chain(pending).map(|(shelf, number)| Self { state, shelf, number }).collect())
    }

    /// Its number as a version, or else as a quarantined write.
    pub fn numbers(&self) -> (Option<i64>, Option<i64>) {
        let on = |shelf| Some(self.number).filter(|_| self.shelf == shelf);
        (on(Shelf::Version), on(Shelf::Quarantined))
    }

    pub(super) fn slot(&self) -> Slot<'_> {
        Slot { shelf: self.shelf, path: self.state.path.as_str(), number: self.number }
    }

    pub fn damaged(&self, cause: impl std::fmt::Display) -> Error {
        let noun = match self.shelf {
            Shelf::Version => "version",
            Shelf::Quarantined => "quarantined write",
            Shelf::Plan => "stored plan",
        };
        Error::damaged(format!("{noun} {} of {}", self.number, self.state.path), cause)
    }

    async fn state_key(&self, app: &App) -> Result<StateKey> {
        let State { path, key, .. } = self.state;
        let opened = StateKey::open(&app.keys.root, key, path.as_str()).await;
        opened.map_err(|cause| Error::damaged(format!("the key of {path}"), cause))
    }

    pub(super) async fn key(&self, app: &App, filed: &Filed) -> Result<ContentKey> {
        let opened = self.state_key(app).await?.open_content_key(&filed.wrapped_key, self.slot());
        opened.map_err(|cause| self.damaged(cause))
    }

    /// The bytes that were written.
    pub async fn open(&self, app: &App, filed: &Filed) -> Result<Bytes> {
        let error = match self.open_as_seen(app, filed).await {
            Err(error) if error.is_damage() => error,
            other => return other,
        };
        // A purge may have replaced the content or the keys since their rows were read.
        let mut db = app.store.read().await?;
        let state = &State::require(&mut db, &self.state.path).await?;
        let Some(filed) = self.find(&mut db).await? else { return Err(error) };
        drop(db);
        Place { state, ..*self }.open_as_seen(app, &filed).await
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

    async fn open_as_seen(&self, app: &App, filed: &Filed) -> Result<Bytes> {
        let key = self.key(app, filed).await?;
        let query = sql("SELECT data AS value FROM chunks WHERE content_id = $1 ORDER BY number");
        let rows = query.bind(&filed.content_id).all(&mut app.store.read().await?).await?;
        let chunks = rows.into_iter().map(|Single(chunk)| chunk).collect();
        let kind = if self.shelf == Shelf::Plan { Kind::Plan } else { Kind::State };
        let envelope = Envelope { kind, id: filed.content_id.clone(), chunks };
        let size = filed.size as usize;
        let opened = spawn_blocking(move || envelope.open(&key, size)).await?;
        opened.map(Bytes::from).map_err(|cause| self.damaged(cause))
    }
}
