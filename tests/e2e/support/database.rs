//! A database of a test's own, and a way into it behind the server's back.

use std::path::{Path, PathBuf};

use statekeep_db::{Location, Sql, Store};

use super::{finish, isolated, postgres_url, tool};

#[derive(Clone, Copy, PartialEq)]
pub enum Db {
    Sqlite,
    Postgres,
}

#[derive(Clone)]
pub enum Database {
    Sqlite(PathBuf),
    Postgres { name: String, url: String },
}

impl Database {
    pub fn create(db: Db, data: &Path) -> Self {
        if db == Db::Sqlite {
            return Self::Sqlite(data.join("statekeep.db"));
        }
        let name = format!("test_{}", statekeep_seal::random_hex::<8>().unwrap());
        Self::on_cluster(&format!("CREATE DATABASE {name}"));
        Self::Postgres { url: format!("{}/{name}", postgres_url()), name }
    }

    pub fn on_cluster(statement: &str) {
        let url = format!("{}/postgres", postgres_url());
        finish(isolated(tool("postgresql/bin/psql")).args([&url, "--command", statement])).ok();
    }

    pub async fn open(&self) -> Store {
        let location = match self {
            Self::Sqlite(file) => Location::Sqlite(file),
            Self::Postgres { url, .. } => Location::Postgres(url),
        };
        Store::open(location).await.unwrap()
    }

    /// Returns the number of rows changed.
    #[tokio::main(flavor = "current_thread")]
    pub async fn execute(&self, statement: Sql) -> u64 {
        let store = self.open().await;
        let changed = store.change("", |tx| Box::pin(statement.execute(tx))).await.unwrap();
        store.close().await;
        changed
    }
}
