//! Where backups and audit events go: a folder, or a prefix in object storage.

mod bucket;

use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use object_store::ObjectStoreExt;
use object_store::buffered::BufWriter;
use reqwest::Url;
use tokio::io::{AsyncRead, AsyncWriteExt, BufReader};
use tokio_util::io::StreamReader;

use self::bucket::Bucket;

/// 10,000 parts of this size is the most that S3 takes: 160 GiB.
const PART: usize = 16 << 20;
const DRAFT: &str = ".statekeep-partial-";
const SCHEMES: [&str; 3] = ["s3", "gs", "az"];

pub type Reader = Box<dyn AsyncRead + Send + Unpin>;

#[derive(Clone)]
pub enum Folder {
    Local(PathBuf),
    Objects { url: String, bucket: Arc<Bucket>, prefix: object_store::path::Path },
}

/// One file or object.
#[derive(Clone)]
pub struct Item {
    folder: Folder,
    name: String,
}

impl Folder {
    /// A relative path starts at `base`.
    pub fn parse(text: &str, base: &Path) -> anyhow::Result<Self> {
        if !text.contains("://") {
            return Ok(Self::Local(
                std::path::absolute(base.join(text).join("."))?.components().collect(),
            ));
        }
        let is_plain =
            |url: &Url| url.username().is_empty() && url.password().or(url.query()).is_none();
        let url =
            Url::parse(text).ok().filter(|url| SCHEMES.contains(&url.scheme()) && is_plain(url));
        let url = url.context(
            "write a path, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX or az://CONTAINER/PREFIX",
        )?;
        let prefix = object_store::path::Path::from_url_path(url.path())?;
        let bucket = Arc::new(Bucket::new(url)?);
        Ok(Self::Objects { url: text.trim_end_matches('/').into(), bucket, prefix })
    }

    pub fn item(&self, name: &str) -> Item {
        Item { folder: self.clone(), name: name.into() }
    }

    /// Clears away what a killed writer has left. Whatever is wrong with the folder shows at the next put.
    pub(crate) fn remove_drafts(&self, older_than: Duration) {
        let Self::Local(folder) = self else { return };
        for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
            let age = entry
                .metadata()
                .and_then(|file| file.modified())
                .map(|time| time.elapsed().unwrap_or_default());
            if entry.file_name().to_string_lossy().starts_with(DRAFT)
                && age.is_ok_and(|age| age > older_than)
            {
                let _ = std::fs::remove_file(entry.path());
            }
        }
    }

    /// The item that prints as `location`, if it lies here.
    pub(crate) fn find(&self, location: &str) -> Option<Item> {
        Some(self.item(location.rsplit('/').next()?)).filter(|item| item.to_string() == location)
    }
}

impl Item {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (folder, name) = text.rsplit_once('/').unwrap_or((".", text));
        if ["", ".", ".."].contains(&name) || folder.ends_with(":/") {
            bail!("{text} is a folder or a bucket; add the name of a file in it");
        }
        Ok(Folder::parse(if folder.is_empty() { "/" } else { folder }, Path::new(""))?.item(name))
    }

    /// [`Self::put`] would replace an object, so this comes first for a name that a person chose.
    pub async fn require_new(&self) -> anyhow::Result<()> {
        if let Folder::Objects { bucket, prefix, .. } = &self.folder {
            match bucket.store().await?.head(&prefix.clone().join(self.name.as_str())).await {
                // S3 says so of a missing object to someone who may not list.
                Err(
                    object_store::Error::NotFound { .. }
                    | object_store::Error::PermissionDenied { .. },
                ) => {}
                Ok(_) => bail!("cannot write {self}: it exists already"),
                Err(cause) => bail!("cannot write {self}: {cause}"),
            }
        }
        Ok(())
    }

    /// It appears whole or not at all. A file is never replaced. Returns the size.
    pub async fn put<E>(&self, pieces: impl Stream<Item = Result<Bytes, E>>) -> anyhow::Result<u64>
    where
        E: std::error::Error + Send + Sync + 'static,
    {
        let mut source = pin!(StreamReader::new(pieces.map_err(io::Error::other)));
        let stored = async {
            match &self.folder {
                Folder::Local(folder) => {
                    let target = folder.join(&self.name);
                    if target.exists() {
                        bail!("it exists already");
                    }
                    let (file, draft) =
                        tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder)?.into_parts();
                    let mut file = tokio::fs::File::from_std(file);
                    let size = tokio::io::copy_buf(&mut source, &mut file).await?;
                    file.sync_all().await?;
                    draft.persist_noclobber(target)?;
                    tokio::fs::File::open(folder).await?.sync_all().await?;
                    Ok(size)
                }
                Folder::Objects { bucket, prefix, .. } => {
                    let place = prefix.clone().join(self.name.as_str());
                    let mut object =
                        BufWriter::with_capacity(bucket.store().await?.clone(), place, PART)
                            .with_max_concurrency(1);
                    match tokio::io::copy_buf(&mut source, &mut object).await {
                        Ok(size) => Ok(object.shutdown().await.map(|()| size)?),
                        Err(error) => {
                            // The first error says more than one from clearing up.
                            let _ = object.abort().await;
                            Err(error.into())
                        }
                    }
                }
            }
        };
        stored.await.map_err(|cause| anyhow!("cannot write {self}: {cause}"))
    }

    pub async fn open(&self) -> anyhow::Result<Reader> {
        let opened = async {
            anyhow::Ok(match &self.folder {
                Folder::Local(folder) => {
                    let file = tokio::fs::File::open(folder.join(&self.name)).await?;
                    Box::new(BufReader::with_capacity(1 << 16, file)) as Reader
                }
                Folder::Objects { bucket, prefix, .. } => {
                    let object =
                        bucket.store().await?.get(&prefix.clone().join(self.name.as_str())).await?;
                    Box::new(StreamReader::new(object.into_stream().map_err(io::Error::other)))
                }
            })
        };
        opened.await.map_err(|cause| anyhow!("cannot read {self}: {cause}"))
    }

    pub(crate) async fn is_missing(&self) -> bool {
        match &self.folder {
            Folder::Local(folder) => matches!(folder.join(&self.name).try_exists(), Ok(false)),
            Folder::Objects { bucket, prefix, .. } => {
                let Ok(store) = bucket.store().await else { return false };
                let found = store.head(&prefix.clone().join(self.name.as_str())).await;
                matches!(found, Err(object_store::Error::NotFound { .. }))
            }
        }
    }

    /// One that is gone already is no error.
    pub(crate) async fn remove(&self) -> anyhow::Result<()> {
        let removed = match &self.folder {
            Folder::Local(folder) => tokio::fs::remove_file(folder.join(&self.name)).await,
            Folder::Objects { bucket, prefix, .. } => bucket
                .store()
                .await?
                .delete(&prefix.clone().join(self.name.as_str()))
                .await
                .map_err(io::Error::from),
        };
        match removed {
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                bail!("cannot remove {self}: {cause}")
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.folder {
            Folder::Local(folder) => folder.join(&self.name).display().fmt(f),
            Folder::Objects { url, .. } => write!(f, "{url}/{}", self.name),
        }
    }
}
