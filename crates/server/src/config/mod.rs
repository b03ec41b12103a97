//! The server's settings, and the optional file that gives them.

pub mod backups;
pub mod receiver;
pub mod sink;
mod timings;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use bytesize::ByteSize;
use statekeep_api::{Network, web};
use statekeep_formats::hcl::{Attribute, Block};
use statekeep_formats::{hcl, text};
use statekeep_policy::{Policy, duration, uniquely_named};
use statekeep_scan::Catalog;
use statekeep_seal::provider::{FileKey, KeyProvider, RootKeys};

use self::backups::Schedule;
use self::receiver::Receiver;
use self::sink::Sink;
pub use self::timings::Timings;

pub const DEFAULT_LISTEN: &str = "127.0.0.1:8420";
const DEFAULT_MAX_STATE_SIZE: ByteSize = ByteSize::mb(256);

pub struct Config {
    pub data: PathBuf,
    /// For the root key that the server makes and the admin token, in place of the data folder.
    pub key_dir: Option<PathBuf>,
    /// statekeep's folder in the configuration of the user who runs the server.
    pub user_folder: Option<PathBuf>,
    pub listen: String,
    /// PostgreSQL. Without it, SQLite in the data folder.
    pub database_url: Option<String>,
    /// Without it, `root.key` in `key_dir` or the data folder, made at the first start.
    key: Option<Arc<dyn KeyProvider>>,
    pub(crate) previous_keys: Vec<Arc<dyn KeyProvider>>,
    /// Further root keys, for opening an archive.
    pub key_files: Vec<PathBuf>,
    pub(crate) key_cache: Duration,
    pub(crate) background: BackgroundSettings,
    pub tls: Option<Tls>,
    pub behind_tls_proxy: bool,
    /// The origin that browsers use. Without it, that of each request.
    pub(crate) public_url: Option<String>,
    /// Whose `X-Forwarded-For` is believed.
    pub(crate) trusted_proxies: Vec<Network>,
    pub max_state_size: ByteSize,
    /// For the states that are being sent or received at one time.
    pub(crate) transfer_memory: ByteSize,
    pub new_admin_token: bool,
    /// Install the policy even if it is weaker than the stored one.
    pub weaken_policy: bool,
    /// Every page says that its data is an example, and a link can sign in.
    pub is_example: bool,
    pub timings: Timings,
    /// Further providers' schemas, for the scanner.
    schemas: Vec<PathBuf>,
    pub(crate) policy: Policy,
}

/// What a server does by itself. Unlike the policy, each replica reads its own.
#[derive(Clone)]
pub struct BackgroundSettings {
    pub backups: Schedule,
    pub receivers: Vec<Receiver>,
    pub sinks: Vec<Sink>,
    /// A lock that is held for longer raises an alert.
    pub long_lock: Duration,
}

impl BackgroundSettings {
    fn read(&mut self, file: &mut Block, folder: &Path) -> Result<(), hcl::Error> {
        if let Some(block) = file.take_block("backup")? {
            self.backups = Schedule::read(block, folder)?;
        }
        for block in uniquely_named(file, "alert")? {
            self.receivers.push(Receiver::read(block, folder)?);
        }
        for block in uniquely_named(file, "audit_sink")? {
            self.sinks.push(Sink::read(block, folder)?);
        }
        self.long_lock = file.take_with("long_lock", duration)?.unwrap_or(self.long_lock);
        Ok(())
    }
}

pub struct Tls {
    pub certificate: PathBuf,
    pub private_key: PathBuf,
}

/// A size with its unit, since a bare `256` is more likely a slip than a number of bytes.
pub fn parse_size(text: &str) -> Result<ByteSize, &'static str> {
    let size = text.parse().ok().filter(|size| *size >= ByteSize::kb(1));
    size.ok_or("write a size of 1KB or more, such as \"256MB\"")
}

impl Config {
    pub fn new(data: PathBuf) -> Self {
        Self {
            data,
            key_dir: None,
            user_folder: None,
            listen: DEFAULT_LISTEN.into(),
            database_url: None,
            key: None,
            previous_keys: Vec::new(),
            key_files: Vec::new(),
            key_cache: Duration::from_secs(300),
            background: BackgroundSettings {
                backups: Schedule::default(),
                receivers: Vec::new(),
                sinks: Vec::new(),
                long_lock: Duration::from_secs(2 * 3600),
            },
            tls: None,
            behind_tls_proxy: false,
            public_url: None,
            trusted_proxies: Vec::new(),
            max_state_size: DEFAULT_MAX_STATE_SIZE,
            transfer_memory: ByteSize::mb(512),
            new_admin_token: false,
            weaken_policy: false,
            is_example: false,
            timings: Timings::default(),
            schemas: Vec::new(),
            policy: Policy::default(),
        }
    }

    /// Takes over what the file sets. Paths in it are relative to its folder.
    pub fn read_file(&mut self, file: &Path) -> anyhow::Result<()> {
        let mut read = || -> anyhow::Result<()> {
            let parsed = hcl::parse(&text::decode(&std::fs::read(file)?)?)?;
            Ok(self.apply(parsed, file.parent().unwrap_or(Path::new("")))?)
        };
        read().with_context(|| format!("configuration file {}", file.display()))
    }

    fn own_key_path(&self) -> PathBuf {
        self.key_dir.as_ref().unwrap_or(&self.data).join(ROOT_KEY_FILE)
    }

    /// The root key that the server makes itself, unless another is configured.
    pub fn own_key_file(&self) -> Option<FileKey> {
        self.key.is_none().then(|| FileKey(self.own_key_path()))
    }

    /// The files that hold a root key or the key for TLS.
    pub(crate) fn private_files(&self) -> Vec<PathBuf> {
        let configured = self.key.iter().chain(&self.previous_keys);
        let own = self.own_key_file().map(|file| file.0);
        let tls = self.tls.as_ref().map(|tls| tls.private_key.clone());
        own.into_iter().chain(configured.filter_map(|key| key.file())).chain(tls).collect()
    }

    /// Whether a setting says that callers come through a proxy.
    pub(crate) fn has_proxy(&self) -> bool {
        let is_beyond_loopback =
            |url: &String| url.parse().is_ok_and(|url| !web::is_loopback(&url));
        self.behind_tls_proxy
            || !self.trusted_proxies.is_empty()
            || self.public_url.as_ref().is_some_and(is_beyond_loopback)
    }

    pub(crate) fn root_keys(&self) -> Arc<RootKeys> {
        let file = |path: PathBuf| Arc::new(FileKey(path)) as Arc<dyn KeyProvider>;
        let mut given = self.key_files.iter().cloned().map(file);
        let current =
            self.key.clone().or_else(|| given.next()).unwrap_or_else(|| file(self.own_key_path()));
        Arc::new(RootKeys::new(current, given.chain(self.previous_keys.clone()).collect()))
    }

    /// What is allowed, but likely a mistake.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let mut warnings = self.policy.warnings();
        let has_networks = self.policy.grants.iter().any(|grant| !grant.networks.is_empty());
        if has_networks && self.behind_tls_proxy && self.trusted_proxies.is_empty() {
            let warning = "`networks` will be held against the proxy's own address. Name the proxy in `trusted_proxies`";
            warnings.push(warning.into());
        }
        warnings
    }

    pub(crate) fn catalog(&self) -> anyhow::Result<Catalog> {
        let mut catalog = Catalog::built_in();
        for file in &self.schemas {
            let mut add = || anyhow::Ok(catalog.add(&text::decode(&std::fs::read(file)?)?)?);
            add().with_context(|| format!("cannot use the provider schema {}", file.display()))?;
        }
        Ok(catalog)
    }

    fn apply(&mut self, mut file: Block, folder: &Path) -> Result<(), hcl::Error> {
        let path_in = |block: &mut Block, name| Ok(folder.join(block.require(name)?.text()?));
        if let Some(data) = file.take("data") {
            self.data = folder.join(data.text()?);
        }
        if let Some(key_dir) = file.take("key_dir") {
            self.key_dir = Some(folder.join(key_dir.text()?));
        }
        if let Some(listen) = file.take("listen") {
            self.listen = listen.text()?;
        }
        if let Some(proxy) = file.take("behind_tls_proxy") {
            self.behind_tls_proxy = proxy.flag()?;
        }
        self.public_url = file.take_with("public_url", |attribute| {
            let url = web::plain_url(&attribute.text()?)
                .filter(|url| web::is_private(url) && url.path() == "/");
            url.map(|url| url.origin().ascii_serialization())
                .ok_or_else(|| attribute.error("write https://HOST, with no path"))
        })?;
        for (name, setting) in [
            ("max_state_size", &mut self.max_state_size),
            ("transfer_memory", &mut self.transfer_memory),
        ] {
            if let Some(size) = file.take(name) {
                *setting = parse_size(&size.text()?).map_err(|problem| size.error(problem))?;
            }
        }
        if let Some(schemas) = file.take("provider_schemas") {
            self.schemas = schemas.texts()?.iter().map(|name| folder.join(name)).collect();
        }
        if let Some(mut database) = file.take_block("database")? {
            self.database_url = Some(database.require("url")?.text()?);
            database.finish()?;
        }
        self.key =
            file.take_block("key")?.map(|key| statekeep_kms::read(key, folder)).transpose()?;
        for block in file.take_blocks("previous_key") {
            self.previous_keys.push(statekeep_kms::read(block, folder)?);
        }
        self.key_cache = file.take_with("key_cache", duration)?.unwrap_or(self.key_cache);
        self.background.read(&mut file, folder)?;
        if let Some(mut tls) = file.take_block("tls")? {
            let certificate = path_in(&mut tls, "certificate")?;
            self.tls = Some(Tls { certificate, private_key: path_in(&mut tls, "private_key")? });
            tls.finish()?;
        }
        self.trusted_proxies =
            file.take_with("trusted_proxies", Attribute::parse_each)?.unwrap_or_default();
        let content = |attribute: &Attribute| {
            let file = folder.join(attribute.text()?);
            let read = || anyhow::Ok(text::decode(&std::fs::read(&file)?)?.into_owned());
            read().map_err(|error| {
                attribute.error(format!("cannot read {}: {error}", file.display()))
            })
        };
        self.policy = Policy::read(&mut file, &content)?;
        file.finish()
    }
}

pub const ROOT_KEY_FILE: &str = "root.key";

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Config, String> {
        let mut config = Config::new("default".into());
        let applied = config.apply(hcl::parse(text).unwrap(), Path::new("etc"));
        applied.map(|()| config).map_err(|error| error.to_string())
    }

    #[test]
    fn every_setting_is_read() {
        let config = read(
            r#"data = "/srv/statekeep"
               listen = "0.0.0.0:443"
               behind_tls_proxy = true
               max_state_size = "10 MB"
               database { url = "postgres://db/statekeep" }
               key "file" { path = "root.key" }
               tls {
                 certificate = "cert.pem"
                 private_key = "key.pem"
               }
               protect "prod/**" {}
            "#,
        )
        .unwrap();
        assert_eq!((config.data, config.listen), ("/srv/statekeep".into(), "0.0.0.0:443".into()));
        assert_eq!((config.behind_tls_proxy, config.max_state_size.0), (true, 10_000_000));
        assert_eq!(config.database_url.unwrap(), "postgres://db/statekeep");
        assert_eq!(config.key.unwrap().place(), "etc/root.key");
        assert_eq!(config.tls.unwrap().private_key, Path::new("etc/key.pem"));
        assert!(config.policy.protects(&"prod/net".parse().unwrap()));
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("\nlisen = \"x\"", "line 2: unknown key `lisen`"),
            ("database {\n  url = \"x\"\n  pool = 3\n}", "line 3: unknown key `pool`"),
            ("database = \"x\"", "line 1: `database` is a block"),
            ("key { path = \"k\" }", "line 1: write `key \"…\" {`"),
            ("key \"hsm\" {}", "line 1: unknown key provider"),
            ("tls { certificate = \"c\" }", "line 1: `tls` needs `private_key`"),
            ("max_state_size = \"256\"", "line 1: `max_state_size`: write a size"),
            ("protect \"prod*\" {}", "line 1: not a path glob"),
            ("trusted_proxies = []", "line 1: `trusted_proxies`: expected a quoted string, or"),
            ("max_break_glass = \"4\"", "line 1: `max_break_glass`: write a duration"),
            ("issuer \"a\" { url = \"http://id.example\" }", "line 1: `url`: write an https URL"),
            ("issuer \"a\" { url = \"https://id.example\" }", "line 1: `issuer` needs `audience`"),
            ("issuer \"a\" {}\nissuer \"a\" {}", "line 2: a second `issuer`"),
            ("grant \"g\" { issuer = \"a\" }", "line 1: `issuer`: there is no `issuer \"a\"`"),
            (
                "grant \"g\" {\n issuer = \"a\"\n claims = { a = { b = 1 }, \"a.b\" = 2 }\n}",
                "line 3: `a.b`: the claim is given twice",
            ),
            (
                "person \"a\" { tokens = \"t\" }\nperson \"b\" { tokens = \"t\" }",
                "line 2: an identity here is also a's",
            ),
            ("backup { keep = 3 }", "line 1: the server removes only backups that it has stored"),
            ("backup { to = \"ftp://host/x\" }", "line 1: `to`: write a path, s3://"),
            ("alert \"a\" { url = \"http://chat.example\" }", "line 1: `url`: write an https URL"),
            (
                "alert \"a\" {\n url = \"http://[::1]\"\n kinds = [\"drfit\"]\n}",
                "line 3: `kinds`: unknown kind",
            ),
            ("audit_sink \"a\" {}", "line 1: give one of `file`, `to` and `url`"),
            ("retention \"**\" { keep_for = \"90\" }", "line 1: `keep_for`: write a duration"),
            ("listen = var.address", "line 1: `listen`: expected a quoted string"),
        ] {
            let error = read(text).err().unwrap();
            assert!(error.starts_with(expected), "{error}");
        }
    }
}
