//! Saved logins, by server, so that a credential goes only to the server that made it.

use std::collections::BTreeMap;
use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;

use anyhow::{Context, anyhow};
use statekeep_api::Credential;
use statekeep_seal::files::{IfExists, write_private};

use super::{config_folder, read_text};

const FILE_NAME: &str = "credentials.json";

fn all() -> anyhow::Result<BTreeMap<String, Credential>> {
    let Some(file) =
        config_folder().map(|folder| folder.join(FILE_NAME)).filter(|file| file.exists())
    else {
        return Ok(BTreeMap::new());
    };
    // The parser's message could quote a secret.
    serde_json::from_str(&read_text(&file)?)
        .map_err(|_| anyhow!("{} is damaged; delete it and log in again", file.display()))
}

pub fn find(url: &str) -> anyhow::Result<Option<Credential>> {
    Ok(all()?.remove(url))
}

/// `None` forgets the login.
pub fn save(url: &str, login: Option<Credential>) -> anyhow::Result<()> {
    let mut logins = all()?;
    logins.remove(url);
    logins.extend(login.map(|login| (url.into(), login)));
    let folder = config_folder()
        .context("there is no home folder to keep the login in; set XDG_CONFIG_HOME")?;
    let file = folder.join(FILE_NAME);
    let content = serde_json::to_vec_pretty(&logins)?;
    (DirBuilder::new().recursive(true).mode(0o700).create(&folder))
        .and_then(|()| write_private(&file, &content, IfExists::Replace))
        .with_context(|| format!("cannot write {}", file.display()))
}
