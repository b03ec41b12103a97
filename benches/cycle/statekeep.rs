//! What `backend "http"` sends, to a server with its default settings.

use std::process::Command;

use anyhow::Result;
use bytes::Bytes;
use reqwest::blocking::Client;

use crate::peer::{Peer, Process, Upload, client, free_address, read, send};

pub struct Statekeep {
    pub process: Process,
    /// Accepts gzip, as real clients do.
    pub caller: Caller,
}

#[derive(Clone)]
pub struct Caller {
    http: Client,
    url: String,
    token: String,
}

impl Statekeep {
    pub fn start() -> Result<Self> {
        let address = free_address()?;
        let url = format!("http://{address}");
        let mut command = Command::new(env!("CARGO_BIN_EXE_statekeep"));
        command.env_clear().args(["serve", "--data", "data", "--listen", &address]);
        let process = Process::start(&mut command, &format!("{url}/readyz"))?;
        let token =
            std::fs::read_to_string(process.folder.path().join("data/admin.token"))?.trim().into();
        Ok(Self { process, caller: Caller { http: client(true)?, url, token } })
    }

    pub fn without_gzip(&self) -> Result<Caller> {
        Ok(Caller { http: client(false)?, ..self.caller.clone() })
    }
}

impl Peer for Caller {
    fn cycle(&self, path: &str, serial: i64, upload: &Upload) -> Result<Option<Bytes>> {
        let request = |method: &str| {
            let request = self.http.request(method.parse()?, format!("{}/state/{path}", self.url));
            anyhow::Ok(request.basic_auth("bench", Some(&self.token)))
        };
        let lock = format!(r#"{{"ID":"{serial}","Operation":"OperationTypeApply"}}"#);
        send(request("LOCK")?.body(lock.clone()))?;
        let state = read(request("GET")?)?;
        send(
            request("POST")?
                .query(&[("ID", serial)])
                .header("Content-MD5", &upload.md5)
                .body(upload.body.clone()),
        )?;
        send(request("UNLOCK")?.body(lock))?;
        Ok(state)
    }
}
