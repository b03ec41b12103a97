//! What the two servers have in common.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bytes::Bytes;
use reqwest::StatusCode;
use reqwest::blocking::{Client, RequestBuilder};
use tempfile::TempDir;

/// The checksum is made beforehand, since that is the client's cost with either server.
pub struct Upload {
    pub body: Bytes,
    pub md5: String,
}

pub trait Peer {
    /// Returns what it read.
    fn cycle(&self, path: &str, serial: i64, upload: &Upload) -> Result<Option<Bytes>>;
}

pub fn client(gzip: bool) -> Result<Client> {
    Ok(Client::builder().no_proxy().gzip(gzip).build()?)
}

pub fn send(request: RequestBuilder) -> Result<Bytes> {
    Ok(request.send()?.error_for_status()?.bytes()?)
}

pub fn read(request: RequestBuilder) -> Result<Option<Bytes>> {
    let response = request.send()?;
    if response.status() == StatusCode::NOT_FOUND {
        return Ok(None);
    }
    Ok(Some(response.error_for_status()?.bytes()?))
}

pub fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}

pub struct Process {
    child: Child,
    pub folder: TempDir,
}

impl Process {
    /// Runs `command` in a new folder on the build's disk, since the temporary one may be memory.
    pub fn start(command: &mut Command, ready_url: &str) -> Result<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let log = std::fs::File::create(folder.path().join("log"))?;
        command.current_dir(&folder).env("HOME", folder.path()).stdout(Stdio::null()).stderr(log);
        let process = Self { child: command.spawn()?, folder };
        for _ in 0..300 {
            if send(client(false)?.get(ready_url)).is_ok() {
                return Ok(process);
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        bail!("{ready_url} never became ready")
    }

    /// A field of Linux's `/proc/PID/status`.
    pub fn megabytes(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let line = status.lines().find(|line| line.starts_with(field));
        let kibibytes: f64 = line
            .and_then(|line| line.split_whitespace().nth(1))
            .context("no such field")?
            .parse()?;
        Ok(kibibytes * 1024.0 / 1e6)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
