//! What every operation works with.

use std::sync::Arc;

use statekeep_api::Network;
use statekeep_scan::Catalog;

use crate::identity::Throttle;
use crate::identity::oidc::IssuerKeys;
use crate::keys::Keys;
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::store::Store;

pub type App = Arc<Services>;

pub struct Services {
    pub store: Store,
    pub keys: Keys,
    pub policy: CurrentPolicy,
    pub issuer_keys: IssuerKeys,
    pub throttle: Throttle,
    pub trusted_proxies: Vec<Network>,
    pub metrics: Metrics,
    pub catalog: Catalog,
    /// Held while a purge rewrites content and replaces keys.
    pub purging: tokio::sync::Mutex<()>,
    pub max_state_size: u64,
}
