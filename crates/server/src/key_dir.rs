//! Where the server keeps its own secrets: the root key that it makes, and the admin token.
//!
//! On a loopback trial they lie in the data folder. Once others can reach the server they may not,
//! so that a copy of that folder opens nothing.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use statekeep_seal::files::{IfExists, write_private};

use crate::config::Config;
use crate::folder::{self, ADMIN_TOKEN_FILE, LOCAL_TOKEN_FILE, ROOT_KEY_FILE};

/// Linux's numbers for overlayfs, tmpfs and ramfs, which go with a container or a reboot.
const VOLATILE: [u32; 3] = [0x794c_7630, 0x0102_1994, 0x8584_58f6];

#[derive(Clone)]
pub struct KeyDir {
    /// Only this machine reaches the server, and it keeps its secrets in the data folder.
    pub is_trial: bool,
    pub has_moved_key: bool,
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

/// The current root key in a folder, and those from before a rotation.
fn root_keys_in(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let is_key =
        |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with(ROOT_KEY_FILE);
    entries.filter(is_key).map(|entry| entry.path()).collect()
}

/// The copy is on disk before the original goes, and replaces no other key.
fn move_secret(from: &Path, to: &Path) -> anyhow::Result<()> {
    let moved = || -> anyhow::Result<()> {
        let content = fs::read(from)?;
        if fs::read(to).ok().as_ref() != Some(&content) {
            ensure!(!to.exists(), "another file has that name; keep the right one");
            write_private(to, &content, IfExists::Fail)?;
        }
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
    /// Moves a root key from the data folder to `key_dir`, and refuses what would leave one there.
    pub fn prepare(config: &Config, listens_on_loopback: bool) -> anyhow::Result<Self> {
        let data = &config.data;
        let is_reachable = !listens_on_loopback || config.has_proxy();
        let mut has_moved_key = false;
        if let Some(key_dir) = &config.key_dir {
            let shown = key_dir.display();
            ensure!(
                key_dir.is_dir(),
                "the key folder {shown} does not exist; make it, or correct --key-dir"
            );
            ensure!(
                !is_inside(key_dir, data),
                "the key folder {shown} is inside the data folder; choose one outside it"
            );
            if let Some(own) = config.own_key_file() {
                let stranded = root_keys_in(data);
                if !stranded.is_empty() || !own.0.exists() {
                    folder::create(data)?;
                    require_durable(config, key_dir)?;
                }
                for file in stranded {
                    move_secret(&file, &key_dir.join(file.file_name().unwrap_or_default()))?;
                    has_moved_key = true;
                }
            }
        }
        if is_reachable {
            let mut exposed = config.private_files().into_iter().chain(root_keys_in(data));
            if let Some(file) = exposed.find(|file| is_inside(file, data)) {
                let remedy = match config.own_key_file() {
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
        // That of a server that was killed.
        let _ = fs::remove_file(data.join(LOCAL_TOKEN_FILE));
        Ok(Self {
            is_trial: !is_reachable && config.key_dir.is_none(),
            has_moved_key,
            data: data.clone(),
            configured: config.key_dir.clone(),
            user_folder: config.user_folder.clone(),
        })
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
            move_secret(&in_data, &file)?;
        }
        Ok(file)
    }
}
