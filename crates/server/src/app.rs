//! What every operation works with.

use std::path::PathBuf;
use std::sync::Arc;

use statekeep_api::Network;
use statekeep_db::Store;
use statekeep_scan::Catalog;
use statekeep_seal::provider::FileKey;
use tokio::sync::{Mutex, Semaphore};

use crate::clock::Clock;
use crate::config::{BackgroundSettings, Config, Timings};
use crate::current_policy::CurrentPolicy;
use crate::keys::Keys;
use crate::load::Budget;
use crate::metrics::Metrics;
use crate::oidc::keys::IssuerKeys;
use crate::path_index::NameCache;
use crate::throttle::Throttle;

pub type App = Arc<Services>;

/// Backups that may be taken at once.
pub const SNAPSHOTS: u32 = 2;

pub struct Services {
    pub store: Store,
    pub keys: Keys,
    /// The root key that the server made itself, and so replaces in a rotation.
    pub own_key_file: Option<FileKey>,
    pub policy: CurrentPolicy,
    pub background: BackgroundSettings,
    pub issuer_keys: IssuerKeys,
    pub throttle: Throttle,
    pub clock: Clock,
    /// Set on a loopback trial.
    pub local_token: std::sync::OnceLock<LocalToken>,
    pub trusted_proxies: Vec<Network>,
    pub metrics: Metrics,
    pub catalog: Catalog,
    pub names: NameCache,
    /// Held while content is rewritten or removed, and while it is verified.
    pub purging: Mutex<()>,
    /// A backup holds one of the few reading connections for as long as it takes.
    pub snapshots: Arc<Semaphore>,
    pub max_state_size: u64,
    pub uploads: Budget,
    pub downloads: Budget,
    pub data: PathBuf,
    pub public_url: Option<String>,
    /// Whether browsers reach it over TLS, its own or a proxy's.
    pub is_behind_tls: bool,
    pub is_example: bool,
    pub timings: Timings,
    pub started: std::time::Instant,
}

impl Services {
    pub fn new(config: &Config, store: Store, keys: Keys, catalog: Catalog) -> App {
        Arc::new(Self {
            store,
            keys,
            own_key_file: config.own_key_file(),
            policy: CurrentPolicy::new(config.policy.clone()),
            background: config.background.clone(),
            issuer_keys: Default::default(),
            throttle: Default::default(),
            clock: Default::default(),
            local_token: Default::default(),
            trusted_proxies: config.trusted_proxies.clone(),
            metrics: Metrics::new(),
            catalog,
            names: Default::default(),
            purging: Mutex::default(),
            snapshots: Arc::new(Semaphore::new(SNAPSHOTS as usize)),
            max_state_size: config.max_state_size.as_u64(),
            uploads: Budget::new(config.transfer_memory.as_u64() / 2),
            downloads: Budget::new(config.transfer_memory.as_u64() / 2),
            data: config.data.clone(),
            public_url: config.public_url.clone(),
            is_behind_tls: config.tls.is_some() || config.behind_tls_proxy,
            is_example: config.is_example,
            timings: config.timings,
            started: std::time::Instant::now(),
        })
    }
}

pub struct LocalToken {
    pub hash: String,
    /// Of the token in `admin.token`, whose rights and revocation it shares.
    pub admin_hash: String,
}
