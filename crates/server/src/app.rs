//! What every operation works with.

use std::sync::Arc;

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
    pub max_state_size: u64,
}
