//! What every operation works with.

use std::sync::Arc;

use statekeep_scan::Catalog;

use crate::keys::Keys;
use crate::metrics::Metrics;
use crate::policy::CurrentPolicy;
use crate::store::Store;

pub type App = Arc<Services>;

pub struct Services {
    pub store: Store,
    pub keys: Keys,
    pub policy: CurrentPolicy,
    pub metrics: Metrics,
    pub catalog: Catalog,
    /// Held while a purge rewrites content and replaces keys.
    pub purging: tokio::sync::Mutex<()>,
    pub max_state_size: u64,
}
