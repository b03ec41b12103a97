//! A PostgreSQL cluster of a test's own, which it may stop.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;

use statekeep_seal::files::{IfExists, write_private};
use tempfile::TempDir;

use super::{Database, Finished, finish, free_address, isolated, tool};

pub struct Cluster {
    folder: TempDir,
    pub address: SocketAddr,
    /// PostgreSQL does not run as root.
    as_nobody: bool,
}

impl Cluster {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let as_nobody = folder.path().metadata().unwrap().uid() == 0;
        if as_nobody {
            finish(isolated("chown").arg("nobody").arg(folder.path())).ok();
        }
        let cluster = Self { folder, address: free_address(), as_nobody };
        cluster
            .run(
                "initdb",
                "--pgdata data --username statekeep --auth trust --encoding UTF8 --no-sync",
            )
            .ok();
        cluster.up();
        cluster
    }

    fn run(&self, program: &str, line: &str) -> Finished {
        let mut command = isolated(if self.as_nobody { "runuser" } else { "env" });
        command.args(["-u", "nobody", "--"].iter().filter(|_| self.as_nobody));
        command.arg(tool(&format!("postgresql/bin/{program}"))).args(shlex::split(line).unwrap());
        finish(command.current_dir(&self.folder))
    }

    pub fn up(&self) {
        let host = self.address.ip();
        let port = self.address.port();
        self.run(
            "pg_ctl",
            &format!("start --pgdata data --log log --options '-h {host} -p {port} -k .'"),
        )
        .ok();
    }

    /// Restarts with a certificate for `name`, and returns the file that makes it trusted.
    pub fn offer_tls(&self, name: &str) -> std::path::PathBuf {
        let made = rcgen::generate_simple_self_signed([name.into()]).unwrap();
        let data = self.folder.path().join("data");
        let owner = data.metadata().unwrap().uid();
        for (file, text) in [
            ("server.crt", made.cert.pem()),
            ("server.key", made.signing_key.serialize_pem()),
            ("postgresql.auto.conf", "ssl = on\n".into()),
        ] {
            write_private(&data.join(file), text.as_bytes(), IfExists::Replace).unwrap();
            std::os::unix::fs::chown(data.join(file), Some(owner), None).unwrap();
        }
        self.crash().ok();
        self.up();
        data.join("server.crt")
    }

    /// As a crash would: it recovers from its log at the next start.
    pub fn crash(&self) -> Finished {
        self.run("pg_ctl", "stop --pgdata data --mode immediate")
    }

    pub fn database(&self) -> Database {
        Database::Postgres {
            name: "postgres".into(),
            url: format!("postgres://statekeep@{}/postgres", self.address),
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.crash();
    }
}
