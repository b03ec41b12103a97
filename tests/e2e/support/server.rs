//! A server process with its data.

use statekeep_server::config::Config;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU16, Ordering};

use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::in_process::InProcess;
use super::{Caller, Database, Db, Finished, Running, statekeep};

pub struct Server {
    process: Option<Running>,
    in_process: Option<InProcess>,
    pub folder: TempDir,
    pub database: Database,
    /// Added to `serve`.
    pub flags: String,
    pub variables: Vec<(&'static str, String)>,
    pub address: String,
    pub url: String,
    has_key_dir: bool,
    admin_token_file: PathBuf,
    earlier_logs: String,
}

impl Server {
    /// Not started yet.
    pub fn new(db: Db) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self::over(Database::create(db, &folder.path().join("data")), folder)
    }

    pub fn over(database: Database, folder: TempDir) -> Self {
        // A loopback address of its own, so that nothing takes its port across a restart.
        static NEXT: AtomicU16 = AtomicU16::new(1);
        let [high, low] = NEXT.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let address = format!("127.{}.{high}.{low}:0", std::process::id() % 250 + 1);
        let (flags, variables, url, earlier_logs) = Default::default();
        let admin_token_file = folder.path().join("data/admin.token");
        Self {
            process: None,
            in_process: None,
            has_key_dir: false,
            admin_token_file,
            folder,
            database,
            flags,
            variables,
            address,
            url,
            earlier_logs,
        }
    }

    pub fn start(db: Db) -> Self {
        Self::with_config(db, "")
    }

    pub fn with_config(db: Db, config: &str) -> Self {
        let mut server = Self::new(db);
        server.configure(config);
        server.up();
        server
    }

    /// For a test that only sends requests. It has no process to stop and no log, and it ticks faster.
    pub fn in_process(db: Db, settings: &str) -> Self {
        let mut server = Self::new(db);
        server.configure(settings);
        let mut config = Config::new(server.file("data"));
        config.read_file(&server.file("statekeep.hcl")).unwrap();
        config.listen = server.address.clone();
        if let Database::Postgres { url, .. } = &server.database {
            config.database_url = Some(url.clone());
        }
        config.timings = "tick=200ms".parse().unwrap();
        let running = InProcess::start(config);
        server.url = running.url.clone();
        server.address = server.url.split_once("://").unwrap().1.into();
        server.in_process = Some(running);
        server
    }

    /// Another server on the same PostgreSQL database and root key.
    pub fn replica(&self, config: &str) -> Self {
        let mut replica = Self::over(self.database.clone(), tempfile::tempdir().unwrap());
        let key = self.data("root.key");
        replica.configure(&format!("key \"file\" {{ path = \"{}\" }}\n{config}", key.display()));
        replica.up();
        replica
    }

    pub fn configure(&mut self, config: &str) {
        std::fs::write(self.folder.path().join("statekeep.hcl"), config).unwrap();
        self.flags = "--config statekeep.hcl".into();
    }

    /// For a server that others could reach, whose data folder may hold no key.
    pub fn keep_keys_apart(&mut self) {
        std::fs::create_dir_all(self.file("keys")).unwrap();
        self.has_key_dir = true;
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn data(&self, name: &str) -> PathBuf {
        self.folder.path().join("data").join(name)
    }

    pub fn command(&self) -> Command {
        let keys = if self.has_key_dir { "--key-dir keys" } else { "" };
        self.beside(&format!("serve --data data {keys} --listen {} {}", self.address, self.flags))
    }

    /// A command with the server's folder, database and variables.
    pub fn beside(&self, line: &str) -> Command {
        let mut command = statekeep(line);
        command
            .current_dir(&self.folder)
            .env("STATEKEEP_LOG", "debug")
            // A job of a killed server is then taken up sooner. Replicas would take each other's.
            .envs(
                matches!(self.database, Database::Sqlite(_))
                    .then_some(("STATEKEEP_TEST_TIMINGS", "job_lease=3s")),
            )
            .envs(self.variables.clone());
        if let Database::Postgres { url, .. } = &self.database {
            command.env("STATEKEEP_DATABASE_URL", url);
        }
        command
    }

    pub fn up(&mut self) {
        self.up_with(&mut self.command());
    }

    pub fn up_with(&mut self, command: &mut Command) {
        let mut process = Running::start(command);
        process.wait_until_it_says("terraform apply");
        self.url =
            process.stdout().split_whitespace().find(|word| word.contains("://")).unwrap().into();
        self.address = self.url.split_once("://").unwrap().1.into();
        let said = process.stdout();
        if let Some((file, _)) =
            said.split_once("$(cat ").and_then(|(_, rest)| rest.split_once(')'))
        {
            self.admin_token_file = file.into();
        }
        self.process = Some(process);
    }

    pub fn process(&self) -> &Running {
        self.process.as_ref().unwrap()
    }

    pub fn down(&mut self, signal: Signal) -> Finished {
        let process = self.process.take().unwrap();
        process.signal(signal);
        let finished = process.finish();
        self.earlier_logs += &finished.stderr;
        finished
    }

    pub fn stop(&mut self) {
        self.down(Signal::SIGTERM).ok();
    }

    pub fn restart_with(&mut self, config: &str) {
        self.stop();
        self.configure(config);
        self.up();
    }

    pub fn restart_with_weaker(&mut self, config: &str) {
        self.stop();
        self.configure(config);
        self.flags += " --weaken-policy";
        self.up();
    }

    /// With a setting that says that callers come through a proxy.
    pub fn behind_proxy(db: Db, config: &str) -> Self {
        let mut server = Self::new(db);
        server.keep_keys_apart();
        server.configure(config);
        server.up();
        server
    }

    pub fn log(&self) -> String {
        assert!(self.in_process.is_none(), "a server in this process has no log");
        self.earlier_logs.clone() + &self.process.as_ref().map(Running::stderr).unwrap_or_default()
    }

    pub fn admin(&self) -> Caller {
        Caller::new(&self.url, std::fs::read_to_string(&self.admin_token_file).unwrap().trim())
    }

    pub fn token(&self, name: &str, grants: &str) -> Caller {
        let created = self.admin().cli(&format!("token create {name} --grant {grants}")).ok();
        Caller::new(&self.url, created.stdout.trim())
    }
}
