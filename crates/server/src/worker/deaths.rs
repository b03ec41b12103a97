//! Jobs that keep dying. A job counts a death when it is claimed, and takes that back when it
//! ends, so one that kills the process is known at the next start.

use std::time::Duration;

use statekeep_db::jobs::{Job, SCAN, SET_ASIDE, extend, is_set_aside};
use statekeep_error::{Error, Result};

use crate::app::App;
use crate::event::NewEvent;
use crate::secrets;

/// Fewer may be bad luck: whatever runs when the process is killed dies with it.
const TOLERATED: i64 = 3;
const FIRST_WAIT: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// Returns the claimed job if it may run. After a wait, one that was set aside gets one more try.
pub async fn admit(app: &App, job: Job, lease: Duration) -> Result<Option<Job>> {
    let earlier = job.deaths - 1;
    if earlier < TOLERATED {
        return Ok(Some(job));
    }
    if is_set_aside(&job) {
        return extend(&app.store, &Job { last_error: None, ..job }, lease).await;
    }
    let mut event = NewEvent::by_server("job.set-aside").with("job", job.kind.as_str());
    let next = if job.kind == SCAN {
        // Requests scan what is pending too, so the content itself must be passed over.
        let path = job.subject.parse().map_err(Error::fault)?;
        secrets::skip_next_scan(app, &path).await?;
        event = event.path(&path);
        extend(&app.store, &Job { deaths: 1, ..job }, lease).await?
    } else {
        let doublings = (earlier - TOLERATED).min(16) as u32;
        let wait = FIRST_WAIT.saturating_mul(1 << doublings).min(LONGEST_WAIT);
        event = event.with("wait", humantime::format_duration(wait).to_string());
        let aside = Job { deaths: earlier, last_error: Some(SET_ASIDE.into()), ..job };
        extend(&app.store, &aside, wait).await?;
        None
    };
    app.store.record(event).await.map(|()| next)
}
