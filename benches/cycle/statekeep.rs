//! What `backend "http"` sends, to a server with its default settings.

use std::process::Command;

use anyhow::Result;
use bytes::Bytes;
use reqwest::blocking::Client;
use serde_json::json;
use statekeep_api::CreatedToken;

use crate::peer::{Peer, Process, Upload, client, free_address, read, send};
use crate::support::{Issuer, grant, now, platforms};

pub struct Statekeep {
    pub process: Process,
    /// Accepts gzip, as real clients do.
    pub caller: Caller,
    issuer: Issuer,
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
        let (issuer, config) =
            (Issuer::start(platforms::github()), tempfile::NamedTempFile::new()?);
        let grant =
            grant("deploy", "ci", "repository_id = 4711, ref = \"refs/heads/*\"", "\"write\"", "");
        std::fs::write(&config, issuer.block("ci", "audience = \"statekeep\"") + &grant)?;
        command
            .env_clear()
            .args(["serve", "--data", "data", "--listen", &address, "--config"])
            .arg(config.path());
        let process = Process::start(&mut command, &format!("{url}/readyz"))?;
        let admin = std::fs::read_to_string(process.folder.path().join("data/admin.token"))?;
        let http = client(true)?;
        let request = http.post(format!("{url}/api/v1/tokens")).bearer_auth(admin.trim());
        let wanted = json!({"name": "bench", "grants": [{"role": "write", "paths": "prod/**"}]});
        let CreatedToken { token, .. } = serde_json::from_slice(&send(request.json(&wanted))?)?;
        Ok(Self { process, caller: Caller { http, url, token }, issuer })
    }

    pub fn with_jwt(&self) -> Caller {
        Caller { token: self.issuer.token(json!({"exp": now() + 3600})), ..self.caller.clone() }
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
