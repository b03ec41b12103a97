//! Jobs that keep dying. A job counts a death when it is claimed, and takes that back when it
//! ends, so one that kills the process is known at the next start.

use std::time::Duration;

use super::{Job, SCAN, extend};
use crate::app::App;
use crate::audit::{self, NewEvent};
use crate::error::{Error, Result};
use crate::secrets;
use crate::store::{Store, change, sql};

/// Fewer may be bad luck: whatever runs when the process is killed dies with it.
const TOLERATED: i64 = 3;
const FIRST_WAIT: Duration = Duration::from_secs(120);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);
const SET_ASIDE: &str = "the server died each time that this job ran, so it is set aside for now";

pub fn is_set_aside(job: &Job) -> bool {
    job.last_error.as_deref() == Some(SET_ASIDE)
}

/// For a job that has ended, or that an orderly stop has cut short.
pub async fn forgive(store: &Store, job: &Job) -> Result<()> {
    let update = sql("UPDATE jobs SET deaths = 0 WHERE kind = $1 AND subject = $2");
    let update = update.bind(&job.kind).bind(&job.subject);
    change!(store, job.subject, [], |tx| update.execute(tx).await.map(drop)).await
}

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
    audit::record(app, event).await.map(|()| next)
}
