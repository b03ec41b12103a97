//! The data folder, and the database that goes with it.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, bail};
use statekeep_db::{Location, Store};
use statekeep_error::{Error, Result};
use statekeep_seal::files::{IfExists, write_private};

use crate::config::Config;

pub const ADMIN_TOKEN_FILE: &str = "admin.token";
/// While a loopback trial is serving: its URL, and what the command line sends it.
pub const LOCAL_TOKEN_FILE: &str = "local.token";
const DATABASE_FILE: &str = "statekeep.db";
const LOCK_FILE: &str = "statekeep.lock";
/// Names the database that this folder's server has used.
const STORE_ID_FILE: &str = "store.id";

pub enum Database {
    Postgres(String),
    /// The lock keeps a second server off it.
    Sqlite {
        file: PathBuf,
        _lock: File,
    },
}

impl Database {
    /// Makes the data folder if it is not there.
    pub fn claim(config: &Config) -> anyhow::Result<Self> {
        let data = &config.data;
        let unusable = || unusable(data);
        create(data)?;
        if let Some(url) = &config.database_url {
            return Ok(Self::Postgres(url.clone()));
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
        Ok(Self::Sqlite { file: data.join(DATABASE_FILE), _lock: lock })
    }

    pub fn location(&self) -> Location<'_> {
        match self {
            Self::Postgres(url) => Location::Postgres(url),
            Self::Sqlite { file, .. } => Location::Sqlite(file),
        }
    }

    pub async fn open(&self) -> anyhow::Result<Store> {
        Store::open(self.location()).await.with_context(|| match self {
            Self::Postgres(_) => "cannot open the PostgreSQL database".into(),
            Self::Sqlite { file, .. } => format!("cannot open the database {}", file.display()),
        })
    }
}

fn unusable(data: &Path) -> String {
    format!("cannot use the data folder {}; choose another with --data", data.display())
}

pub fn create(data: &Path) -> anyhow::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(data).with_context(|| unusable(data))
}

pub fn save(file: &Path, line: &str) -> Result<()> {
    write_private(file, format!("{line}\n").as_bytes(), IfExists::Replace)
        .map_err(|error| Error::fault(format!("cannot write {}: {error}", file.display())))
}

pub fn store_id(data: &Path) -> anyhow::Result<Option<String>> {
    let file = data.join(STORE_ID_FILE);
    match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => {
            Ok(Some(read.with_context(|| format!("cannot read {}", file.display()))?.trim().into()))
        }
    }
}

pub fn save_store_id(data: &Path, id: &str) -> Result<()> {
    let file = data.join(STORE_ID_FILE);
    if file.exists() { Ok(()) } else { save(&file, id) }
}

/// A lost volume or a mistyped URL would otherwise give a server that says "no state" to everyone.
pub fn require_same_store(data: &Path, found: Option<&str>) -> anyhow::Result<()> {
    if store_id(data)?.is_some_and(|known| Some(&*known) != found) {
        bail!(
            "the database is {}, but this data folder has served another. Check the database \
             setting, or put the database back. To go on with this one, remove {}",
            if found.is_some() { "in use" } else { "empty" },
            data.join(STORE_ID_FILE).display()
        );
    }
    Ok(())
}
