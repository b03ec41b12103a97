//! The pg backend: a row per workspace, with no history.

use std::str::FromStr;

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::Value;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};
use statekeep_api::web;

use super::{Found, Lock, Revision, Source, locked, quoted};
use crate::Result;
use crate::fault::{Fault, Layer};
use crate::settings::Settings;
use crate::tombstone::tombstone;
use crate::web::NetworkOptions;

pub struct Pg {
    options: PgConnectOptions,
    schema: String,
}

fn failed(cause: sqlx::Error) -> Fault {
    let advice = match cause {
        sqlx::Error::Tls(_) => web::DATABASE_TLS_ADVICE,
        sqlx::Error::Io(ref cause) if cause.kind() == std::io::ErrorKind::InvalidData => {
            web::DATABASE_TLS_ADVICE
        }
        _ => "Check the URL, and `--backend-config schema_name=NAME`",
    };
    Layer::Config.fault(format!("PostgreSQL: {cause}"), advice)
}

impl Pg {
    pub fn open(url: &str, settings: &Settings) -> Result<Self> {
        // The parser's message could quote the password.
        let malformed = |_| {
            Layer::Config
                .fault("the URL is not a database's", "Write postgres://USER@HOST/DATABASE")
        };
        let schema = settings
            .first(&["schema_name", "PG_SCHEMA_NAME"])
            .unwrap_or("terraform_remote_state".into());
        let mut options =
            PgConnectOptions::from_str(url).map_err(malformed)?.disable_statement_logging();
        if web::database_needs_tls(url, options.get_socket().is_none().then(|| options.get_host()))
        {
            options = options.ssl_mode(PgSslMode::VerifyFull);
        }
        Ok(Self { options, schema })
    }

    fn table(&self) -> String {
        format!("\"{}\".states", self.schema.replace('"', "\"\""))
    }

    fn url(&self) -> String {
        let options = &self.options;
        format!(
            "postgres://{}:{}/{}",
            options.get_host(),
            options.get_port(),
            options.get_database().unwrap_or_default()
        )
    }

    async fn connect(&self) -> Result<PgConnection> {
        let connected =
            tokio::time::timeout(NetworkOptions::default().timeout, self.options.connect()).await;
        connected
            .map_err(|_| Layer::Tcp.fault("PostgreSQL does not answer", "Check its host and port"))?
            .map_err(failed)
    }
}

#[async_trait(?Send)]
impl Source for Pg {
    async fn states(&self) -> Result<Vec<Found>> {
        let query = AssertSqlSafe(format!("SELECT name FROM {} ORDER BY name", self.table()));
        let names: Vec<String> = sqlx::query_scalar(query)
            .fetch_all(&mut self.connect().await?)
            .await
            .map_err(failed)?;
        let state = |key: String| {
            let name = format!("{}#{}/{key}", self.url(), self.schema);
            let revisions = vec![Revision { name: name.clone(), ..Revision::default() }];
            Found {
                name,
                workspace: Some(key.clone()).filter(|name| name != "default"),
                key,
                revisions,
                ..Found::default()
            }
        };
        Ok(names.into_iter().map(state).collect())
    }

    async fn revisions(&self, state: &Found) -> Result<Vec<Revision>> {
        Ok(state.revisions.clone())
    }

    async fn read(&self, state: &Found, _: &Revision, _: Option<u64>) -> Result<Option<Bytes>> {
        let query = AssertSqlSafe(format!(
            "SELECT coalesce(data, '') FROM {} WHERE name = $1",
            self.table()
        ));
        let data: String = sqlx::query_scalar(query)
            .bind(&state.key)
            .fetch_one(&mut self.connect().await?)
            .await
            .map_err(failed)?;
        Ok(Some(data.into()))
    }

    async fn lock(&self, state: &Found, _: &str) -> Result<Lock> {
        let query = AssertSqlSafe(format!(
            "SELECT pg_try_advisory_lock(id) FROM {} WHERE name = $1",
            self.table()
        ));
        let mut session = self.connect().await?;
        match sqlx::query_scalar(query)
            .bind(&state.key)
            .fetch_one(&mut session)
            .await
            .map_err(failed)?
        {
            true => Ok(Lock::Session(Box::new(session))),
            false => Err(locked(&Value::Null)),
        }
    }

    async fn unlock(&self, _: &Found, lock: Lock) -> Result<()> {
        let Lock::Session(mut session) = lock else { return Ok(()) };
        sqlx::query("SELECT pg_advisory_unlock_all()")
            .execute(&mut *session)
            .await
            .map_err(failed)?;
        session.close().await.map_err(failed)
    }

    fn retirement(&self, states: &[&Found]) -> Vec<String> {
        let names: Vec<_> =
            states.iter().map(|state| format!("'{}'", state.key.replace('\'', "''"))).collect();
        let update = format!(
            "UPDATE {} SET data = '{}' WHERE name IN ({})",
            self.table(),
            tombstone(),
            names.join(", ")
        );
        let [url, user, update, vacuum] = [
            &self.url(),
            self.options.get_username(),
            &update,
            &format!("VACUUM FULL {}", self.table()),
        ]
        .map(quoted);
        vec![format!("psql {url} --username {user} --command {update} --command {vacuum}")]
    }
}
