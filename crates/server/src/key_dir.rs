//! Where the server keeps its own secrets: the root key that it makes, and the admin token.
//!
//! On a loopback trial they lie in the data folder. Once others can reach the server they may not,
//! so that a copy of that folder opens nothing.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use statekeep_seal::files::{IfExists, write_private};
use statekeep_seal::provider::FileKey;

use crate::config::{Config, ROOT_KEY_FILE};
use crate::folder;
use crate::folder::{ADMIN_TOKEN_FILE, LOCAL_TOKEN_FILE};

/// Linux's numbers for overlayfs, tmpfs and ramfs, which go with a container or a reboot.
const VOLATILE: [u32; 3] = [0x794c_7630, 0x0102_1994, 0x8584_58f6];

#[derive(Clone)]
pub struct KeyDir {
    /// Only this machine reaches the server, and it keeps its secrets in the data folder.
    pub is_trial: bool,
    /// The root keys in the data folder that are to move.
    stranded: Vec<PathBuf>,
    data: PathBuf,
    configured: Option<PathBuf>,
    user_folder: Option<PathBuf>,
}

/// With links resolved, as far as the path exists.
fn real(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let resolve =
        |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolve).unwrap_or(path.clone())
}

fn is_inside(path: &Path, folder: &Path) -> bool {
    real(path).starts_with(real(folder))
}

/// Through a link, or a volume that is mounted twice.
fn is_same(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    identity(a).is_some_and(|a| Some(a) == identity(b))
}

/// The current root key in a folder, and then those from before a rotation.
fn root_keys_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_key =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(ROOT_KEY_FILE);
    let mut keys: Vec<PathBuf> = entries.filter(is_key).map(|entry| entry.path()).collect();
    keys.sort();
    keys
}

/// The copy is on disk before the original goes.
fn move_token(from: &Path, to: &Path) -> anyhow::Result<()> {
    let moved = || -> anyhow::Result<()> {
        write_private(to, &fs::read(from)?, IfExists::Replace)?;
        Ok(fs::remove_file(from)?)
    };
    moved().with_context(|| format!("cannot move {} to {}", from.display(), to.display()))
}

/// The key may be as short-lived as the database, but no more so.
fn require_durable(config: &Config, key_dir: &Path) -> anyhow::Result<()> {
    let is_volatile = |folder: &Path| {
        rustix::fs::statfs(folder).is_ok_and(|found| VOLATILE.contains(&(found.f_type as u32)))
    };
    let data_goes_too = config.database_url.is_none() && is_volatile(&config.data);
    ensure!(
        !is_volatile(key_dir) || data_goes_too,
        "{} is in memory or in a container's own layer, where the root key would be lost while the \
         data stays. Mount a volume there, or name a key in a `key` block",
        key_dir.display()
    );
    Ok(())
}

impl KeyDir {
    /// Refuses what would leave a key in the data folder, or could lose one. It moves nothing yet.
    pub fn check(config: &Config, listens_on_loopback: bool) -> anyhow::Result<Self> {
        let data = &config.data;
        let is_reachable = !listens_on_loopback || config.has_proxy();
        let mut stranded = Vec::new();
        if let Some(key_dir) = &config.key_dir {
            let shown = key_dir.display();
            ensure!(
                key_dir.is_dir(),
                "the key folder {shown} does not exist; make it, or correct --key-dir"
            );
            ensure!(
                !real(key_dir).ancestors().any(|folder| is_same(folder, data)),
                "the key folder {shown} is the data folder, or inside it; choose one outside it, on a volume of its own"
            );
            if let Some(own) = config.own_key_file() {
                stranded = root_keys_in(data);
                if !stranded.is_empty() || !own.0.exists() {
                    folder::create(data)?;
                    require_durable(config, key_dir)?;
                }
                let is_link =
                    |file: &&PathBuf| stranded.iter().any(|original| is_same(file, original));
                if let Some(link) = root_keys_in(key_dir).iter().find(is_link) {
                    bail!(
                        "{} is a link to a key in the data folder; remove the link, and the server moves the key itself",
                        link.display()
                    );
                }
            }
        }
        if is_reachable {
            let mut exposed = config.private_files().into_iter().chain(root_keys_in(data));
            if let Some(file) =
                exposed.find(|file| is_inside(file, data) && !stranded.contains(file))
            {
                let remedy = match config.own_key_file() {
                    Some(own)
                        if own.0 == file && !file.exists() && folder::store_id(data)?.is_some() =>
                    {
                        bail!(
                            "the root key is not in the data folder. Start with the --key-dir that this server has used before"
                        )
                    }
                    Some(own) if own.0 == file => {
                        "Start with --key-dir FOLDER, a lasting folder outside it: the server makes the key there, or moves the one that it has"
                    }
                    _ => "Move that file out of it, and correct the configuration",
                };
                bail!(
                    "others can reach this server, and a copy of its data folder would include the key {}. {remedy}",
                    file.display()
                );
            }
        }

        Ok(Self {
            is_trial: !is_reachable && config.key_dir.is_none(),
            stranded,
            data: data.clone(),
            configured: config.key_dir.clone(),
            user_folder: config.user_folder.clone(),
        })
    }

    /// Once the data folder is this server's alone. Another key that is there already stays the
    /// current one, and these go beside it, as after a rotation.
    pub fn copy_keys(&self, config: &Config) -> anyhow::Result<()> {
        // That of a server that was killed.
        let _ = fs::remove_file(self.data.join(LOCAL_TOKEN_FILE));
        let Some(own) = config.own_key_file() else { return Ok(()) };
        for file in &self.stranded {
            FileKey(file.clone()).copy_own_to(&own).with_context(|| {
                format!(
                    "cannot move {} to {}; if it is no root key, take it out of the data folder",
                    file.display(),
                    own.0.display()
                )
            })?;
        }
        Ok(())
    }

    /// Only once the store has opened with the copies.
    pub fn remove_originals(&self) -> anyhow::Result<()> {
        for file in &self.stranded {
            fs::remove_file(file).with_context(|| format!("cannot remove {}", file.display()))?;
            tracing::warn!(from = %file.display(), "a root key has moved to the key folder");
        }
        Ok(())
    }

    pub fn has_moved_key(&self) -> bool {
        !self.stranded.is_empty()
    }

    /// Returns where the admin token belongs, having moved one there from the data folder. Unlike
    /// the key it can be made again, so without `key_dir` the user's own folder will do.
    pub fn settle_admin_token(&self, store_id: &str, will_write: bool) -> anyhow::Result<PathBuf> {
        let in_data = self.data.join(ADMIN_TOKEN_FILE);
        let folder = match (&self.configured, &self.user_folder) {
            _ if self.is_trial => return Ok(in_data),
            (Some(key_dir), _) => Some(key_dir.clone()),
            (None, Some(own)) if !is_inside(own, &self.data) => {
                Some(own.join("servers").join(store_id))
            }
            _ => None,
        };
        if !will_write && !in_data.exists() {
            return Ok(folder.map_or(in_data, |folder| folder.join(ADMIN_TOKEN_FILE)));
        }
        let folder = folder.filter(|folder| folder::create(folder).is_ok()).context(
            "others can reach this server, so its admin token cannot lie in the data folder. Start with --key-dir FOLDER, a folder outside it",
        )?;
        let file = folder.join(ADMIN_TOKEN_FILE);
        if in_data.exists() {
            move_token(&in_data, &file)?;
        }
        Ok(file)
    }
}
