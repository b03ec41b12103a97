//! The waits of background work. Only tests change them.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Timings {
    /// How soon a replica sees a new policy or key, an event raises its alert, and a due job starts.
    pub tick: Duration,
    /// Lets a run finish its writes first, so that scanning does not compete with it.
    pub scan_delay: Duration,
    /// The alerts of this long go to a receiver in one message.
    pub alert_grouping: Duration,
    /// How long the job of a killed server waits for another server. A live one renews it.
    pub job_lease: Duration,
}

impl Default for Timings {
    fn default() -> Self {
        Self {
            tick: Duration::from_secs(1),
            scan_delay: Duration::from_secs(5),
            alert_grouping: Duration::from_secs(5),
            job_lease: Duration::from_secs(15),
        }
    }
}

impl std::str::FromStr for Timings {
    type Err = anyhow::Error;

    /// Reads the ones that differ from the default, as in `tick=200ms job_lease=3s`.
    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut timings = Self::default();
        for setting in text.split_whitespace() {
            let (name, time) = setting.split_once('=').unwrap_or_default();
            let field = match name {
                "tick" => &mut timings.tick,
                "scan_delay" => &mut timings.scan_delay,
                "alert_grouping" => &mut timings.alert_grouping,
                "job_lease" => &mut timings.job_lease,
                _ => anyhow::bail!("{setting} sets no timing"),
            };
            *field = humantime::parse_duration(time)?;
        }
        Ok(timings)
    }
}
