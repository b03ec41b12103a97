//! What each stock backend sends to lock, read, write and unlock.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytes::Bytes;
use reqwest::{Client, RequestBuilder, StatusCode};
use sqlx::{Connection, PgConnection};

use crate::common::s3::S3;
use crate::common::support::Caller;
use crate::states::Upload;

#[derive(Clone)]
pub enum Peer {
    /// Real clients accept gzip.
    Statekeep {
        caller: Caller,
        gzip: bool,
    },
    Minio(Arc<S3>),
    /// The pg backend, which keeps no history, with its database's URL.
    Pg(String),
}

async fn send(request: RequestBuilder) -> Result<Bytes> {
    Ok(request.send().await?.error_for_status()?.bytes().await?)
}

async fn read(request: RequestBuilder) -> Result<Bytes> {
    match request.send().await? {
        response if response.status() == StatusCode::NOT_FOUND => Ok(Bytes::new()),
        response => Ok(response.error_for_status()?.bytes().await?),
    }
}

async fn on_statekeep(
    http: &Client,
    caller: &Caller,
    path: &str,
    upload: &Upload,
) -> Result<Bytes> {
    let request = |method: &str| {
        http.request(method.parse().unwrap(), format!("{}/state/{path}", caller.url))
            .basic_auth("bench", Some(&caller.token))
    };
    let lock = format!(r#"{{"ID":"{}","Operation":"OperationTypeApply"}}"#, upload.serial);
    send(request("LOCK").body(lock.clone())).await?;
    let state = read(request("GET")).await?;
    send(
        request("POST")
            .query(&[("ID", upload.serial)])
            .header("Content-MD5", &upload.md5)
            .body(upload.body.clone()),
    )
    .await?;
    send(request("UNLOCK").body(lock)).await.map(|_| state)
}

async fn on_minio(http: &Client, s3: &S3, path: &str, upload: &Upload) -> Result<Bytes> {
    let lock = format!("{path}.tflock");
    send(
        http.put(s3.to_put(&lock))
            .header("If-None-Match", "*")
            .body(format!(r#"{{"ID":"{}"}}"#, upload.serial)),
    )
    .await?;
    let state = read(http.get(s3.to_get(path, None))).await?;
    send(http.put(s3.to_put(path)).header("Content-MD5", &upload.md5).body(upload.body.clone()))
        .await?;
    send(http.get(s3.to_get(&lock, None))).await?;
    send(http.delete(s3.to_delete(&lock))).await.map(|_| state)
}

async fn on_pg(db: &mut PgConnection, path: &str, upload: &Upload) -> Result<Bytes> {
    let lock = "SELECT id, pg_try_advisory_lock(id), pg_try_advisory_lock(-1) FROM pg_states WHERE name = $1";
    let id: Option<i64> = sqlx::query_scalar(lock).bind(path).fetch_optional(&mut *db).await?;
    let unlock = |id: i64| sqlx::query("SELECT pg_advisory_unlock($1)").bind(id);
    unlock(-1).execute(&mut *db).await?;
    let state: Option<String> = sqlx::query_scalar("SELECT data FROM pg_states WHERE name = $1")
        .bind(path)
        .fetch_optional(&mut *db)
        .await?;
    let write = sqlx::query(
        "INSERT INTO pg_states (name, data) VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET data = $2",
    );
    write.bind(path).bind(str::from_utf8(&upload.body)?).execute(&mut *db).await?;
    unlock(id.unwrap_or(-1)).execute(db).await?;
    Ok(state.unwrap_or_default().into())
}

impl Peer {
    async fn write_all(
        self,
        path: String,
        uploads: Arc<Vec<Upload>>,
        start: Arc<tokio::sync::Barrier>,
    ) -> Result<()> {
        let http = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .gzip(matches!(self, Self::Statekeep { gzip: true, .. }))
            .build()?;
        let mut db = match &self {
            Self::Pg(url) => Some(PgConnection::connect(url).await?),
            _ => None,
        };
        start.wait().await;
        let mut previous = None;
        for upload in uploads.iter() {
            let read = match &self {
                Self::Statekeep { caller, .. } => {
                    on_statekeep(&http, caller, &path, upload).await?
                }
                Self::Minio(s3) => on_minio(&http, s3, &path, upload).await?,
                Self::Pg(_) => on_pg(db.as_mut().unwrap(), &path, upload).await?,
            };
            ensure!(
                previous.replace(&upload.body).is_none_or(|last| *last == read),
                "a read did not return the last write"
            );
        }
        Ok(())
    }

    /// The seconds that it takes each writer, on a path of its own under `folder`, to do a cycle per upload.
    #[tokio::main]
    pub async fn run(&self, folder: &str, writers: usize, uploads: &Arc<Vec<Upload>>) -> f64 {
        let start = Arc::new(tokio::sync::Barrier::new(writers + 1));
        let all = (0..writers).map(|writer| {
            self.clone().write_all(format!("{folder}/{writer}"), uploads.clone(), start.clone())
        });
        let all = tokio::task::JoinSet::from_iter(all);
        start.wait().await;
        let started = Instant::now();
        all.join_all().await.into_iter().for_each(Result::unwrap);
        started.elapsed().as_secs_f64()
    }
}
