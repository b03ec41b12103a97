//! What `backend "s3"` sends with a lock file, to a versioned bucket.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use reqwest::blocking::Client;
use rusty_s3::{Bucket, Credentials, S3Action, UrlStyle};

use crate::peer::{Peer, Process, Upload, client, free_address, read, send};

const VALID: Duration = Duration::from_secs(600);
const VERSIONING: &str =
    "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>";

pub struct Minio {
    pub process: Process,
    http: Client,
    bucket: Bucket,
    credentials: Credentials,
}

impl Minio {
    pub fn start() -> Result<Self> {
        let tools = std::env::var("STATEKEEP_TOOLS").context("run scripts/bench")?;
        let (address, password) = (free_address()?, statekeep_seal::random_hex::<16>()?);
        let mut command = Command::new(Path::new(&tools).join("minio/bin/minio"));
        command.env_clear().args(["server", "data", "--address", &address, "--quiet"]);
        command.envs([("MINIO_ROOT_USER", "bench"), ("MINIO_ROOT_PASSWORD", &password)]);
        command.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]);
        let process =
            Process::start(&mut command, &format!("http://{address}/minio/health/cluster"))?;

        let bucket = Bucket::new(
            format!("http://{address}").parse()?,
            UrlStyle::Path,
            "states",
            "us-east-1",
        )?;
        let (http, credentials) = (client(false)?, Credentials::new("bench", password));
        let mut put_bucket = bucket.create_bucket(&credentials);
        send(http.put(put_bucket.sign(VALID)))?;
        put_bucket.query_mut().insert("versioning", "");
        send(http.put(put_bucket.sign(VALID)).body(VERSIONING))?;
        Ok(Self { process, http, bucket, credentials })
    }
}

impl Peer for Minio {
    fn cycle(&self, path: &str, serial: i64, upload: &Upload) -> Result<Option<Bytes>> {
        let (bucket, credentials) = (&self.bucket, Some(&self.credentials));
        let get = |key| self.http.get(bucket.get_object(credentials, key).sign(VALID));
        let put = |key| self.http.put(bucket.put_object(credentials, key).sign(VALID));
        let lock = format!("{path}.tflock");
        send(put(&lock).header("If-None-Match", "*").body(format!(r#"{{"ID":"{serial}"}}"#)))?;
        let state = read(get(path))?;
        send(put(path).header("Content-MD5", &upload.md5).body(upload.body.clone()))?;
        send(get(&lock))?;
        send(self.http.delete(bucket.delete_object(credentials, &lock).sign(VALID)))?;
        Ok(state)
    }
}
