//! What has been written to a path: its versions and its quarantined writes.

pub mod quarantine;
pub mod versions;

use statekeep_api::StatePath;
use statekeep_db::{Transaction, jobs};
use statekeep_error::Result;

use crate::app::App;

pub async fn scan_soon(app: &App, tx: &mut Transaction, path: &StatePath) -> Result<()> {
    jobs::enqueue(tx, jobs::SCAN, path.as_str(), app.timings.scan_delay).await
}
