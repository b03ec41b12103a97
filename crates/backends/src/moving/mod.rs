//! Taking states out of other backends with their history, and putting them back.

mod bucket;
mod bucket_locks;
mod files;
mod hcp;
mod http;
mod pg;

use std::path::Path;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::{Value, json};
use statekeep_api::Time;

use crate::fault::{Fault, Layer};
use crate::settings::Settings;
pub use crate::tombstone::is_closed;
use crate::tombstone::tombstone;
use crate::web::{NetworkOptions, text};
use crate::{Backend, Result, plain};

/// One state in a backend.
#[derive(Clone, Default)]
pub struct Found {
    /// For people, with no credential.
    pub name: String,
    /// What its backend knows it by.
    key: String,
    /// Its place below what was asked for; empty if it is that itself.
    pub stem: String,
    /// What `terraform.workspace` is there, unless that is `default`.
    pub workspace: Option<String>,
    /// It was asked for by its workspace's name, which then is no part of its path.
    pub is_named: bool,
    pub tags: Vec<String>,
    /// Only its content can tell whether it is a state.
    pub is_doubtful: bool,
    /// Oldest first.
    pub revisions: Vec<Revision>,
}

#[derive(Clone, Default)]
pub struct Revision {
    /// For people.
    pub name: String,
    /// Stays the same for as long as the backend keeps it. Without one, only its bytes tell.
    pub mark: Option<String>,
    pub time: Option<Time>,
    /// The state was deleted at this point.
    pub is_deletion: bool,
    /// How to get it; empty for the current one.
    handle: String,
    parameter: &'static str,
}

/// What releases a lock.
pub enum Lock {
    /// The backend has none.
    None,
    Named(String),
    S3 {
        id: String,
        version: String,
    },
    File(std::fs::File),
    Session(Box<sqlx::PgConnection>),
}

#[async_trait(?Send)]
pub trait Source {
    async fn states(&self) -> Result<Vec<Found>>;
    /// As they are now.
    async fn revisions(&self, state: &Found) -> Result<Vec<Revision>>;
    /// `None` for a revision that turns out never to have existed. With `first`, it may stop after
    /// that many bytes.
    async fn read(
        &self,
        state: &Found,
        revision: &Revision,
        first: Option<u64>,
    ) -> Result<Option<Bytes>>;
    /// As a client would. Where the backend allows, a lock with the same `id` is taken over, so
    /// that a command which was killed can be run again.
    async fn lock(&self, state: &Found, id: &str) -> Result<Lock>;
    async fn unlock(&self, state: &Found, lock: Lock) -> Result<()>;
    /// Shell commands that destroy these states' history and leave a [`tombstone`].
    fn retirement(&self, states: &[&Found]) -> Vec<String>;
}

#[async_trait(?Send)]
pub trait Target: Source {
    /// Where the stock backend looks for it. With no `stem`, it is the only state.
    fn place(&self, stem: Option<&str>) -> Found;
    /// Does what it takes before [`Source::lock`] can work on a state that is not there yet.
    async fn prepare(&self, state: &Found) -> Result<()>;
    /// `earlier` is the number of a version that another will follow.
    async fn write(
        &self,
        state: &Found,
        lock: &Lock,
        content: Bytes,
        earlier: Option<i64>,
        time: Time,
    ) -> Result<()>;
    fn backend_block(&self, state: &Found) -> String;
}

/// Whether only [`source`] can read it.
pub fn is_database_or_service(text: &str) -> bool {
    text.split_once("://")
        .is_some_and(|(scheme, _)| ["postgres", "postgresql", "hcp"].contains(&scheme))
}

/// `settings` are those of [`Settings::from_url`], with whatever the user has added.
pub async fn source(text: &str, settings: Settings) -> Result<Box<dyn Source>> {
    Ok(match text.split_once("://") {
        Some(("postgres" | "postgresql", _)) => Box::new(pg::Pg::open(text, &settings)?),
        Some(("hcp", rest)) => Box::new(hcp::Hcp::open(rest, &settings)?),
        Some(_) if Settings::is_url(text) && settings.kind == "http" => {
            Box::new(http::Http(plain::Plain::open(settings, &NetworkOptions::default())?))
        }
        _ => target(text, settings).await.map_err(|fault| {
            match text.contains("://") && !Settings::is_url(text) {
                true => Layer::Config.fault(
                    "that is no kind of source that is known",
                    "Name a file, a folder, or an s3, azurerm, gs, postgres, hcp or https URL",
                ),
                false => fault,
            }
        })?,
    })
}

pub async fn target(text: &str, settings: Settings) -> Result<Box<dyn Target>> {
    if !text.contains("://") {
        return Ok(Box::new(files::Files::open(Path::new(text))?));
    }
    if !Settings::is_url(text) || settings.kind == "http" {
        return Err(Layer::Config
            .fault("states cannot be put there", "Name a folder, or an s3, azurerm or gs URL"));
    }
    Ok(Box::new(bucket::Bucket(Backend::open(settings, &NetworkOptions::default()).await?)))
}

/// `net/terraform.tfstate` and `net.tfstate` are both the state `net`.
fn stem_of(relative: &str) -> String {
    let stem = relative.strip_suffix(".tfstate").unwrap_or(relative);
    if stem == "terraform" { "" } else { stem.strip_suffix("/terraform").unwrap_or(stem) }.into()
}

fn lock_record(id: &str, path: &str) -> String {
    let record = json!({
        "ID": id, "Operation": "statekeep import or export", "Info": "", "Who": "statekeep",
        "Version": env!("CARGO_PKG_VERSION"), "Created": Time::now(), "Path": path,
    });
    record.to_string()
}

fn locked(record: &Value) -> Fault {
    let evidence = match text(&record["Who"]) {
        "" => "it is locked".into(),
        who => format!(
            "it is locked by {who:.200} since {:.40}, as {:.200}",
            text(&record["Created"]),
            text(&record["ID"])
        ),
    };
    Layer::Lock.fault(evidence, "Run this again when that run has ended")
}

fn quoted(word: &str) -> String {
    shlex::try_quote(&word.replace('\0', "")).map(String::from).unwrap_or_default()
}

/// A shell function with this body, and a call of it for each state.
fn script(body: &[String], arguments: impl Iterator<Item = String>) -> Vec<String> {
    let start = [format!("echo {} > moved.tfstate", quoted(&tombstone())), "retire() {".into()];
    let body = body.iter().map(|line| format!("  {line}"));
    start
        .into_iter()
        .chain(body)
        .chain(["}".into()])
        .chain(arguments.map(|it| format!("retire {}", quoted(&it))))
        .collect()
}

fn block(kind: &str, settings: &[(&str, Value)]) -> String {
    let width = settings.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    let lines: String =
        settings.iter().map(|(name, value)| format!("    {name:width$} = {value}\n")).collect();
    format!("terraform {{\n  backend \"{kind}\" {{\n{lines}  }}\n}}")
}
