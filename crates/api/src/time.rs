//! Instants: RFC 3339 in JSON, microseconds since 1970 in the database.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::Invalid;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, utoipa::ToSchema,
)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(Timestamp);

impl Time {
    /// For something that will not happen.
    pub const NEVER: Self = Self(Timestamp::MAX);

    pub fn now() -> Self {
        Self::from(Timestamp::now().as_microsecond())
    }

    /// The latest time that a right clock can have written, allowing for replicas that differ.
    pub fn horizon() -> Self {
        Self::now().plus(Duration::from_secs(60))
    }

    /// Whether it was written by a clock that was ahead, and so says nothing about age.
    pub fn is_ahead(self) -> bool {
        self > Self::horizon()
    }

    pub fn micros(self) -> i64 {
        self.0.as_microsecond()
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.checked_add(duration).unwrap_or(Timestamp::MAX))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.checked_sub(duration).unwrap_or(Timestamp::MIN))
    }

    /// Zero unless `earlier` is.
    pub fn since(self, earlier: Self) -> Duration {
        self.0.duration_since(earlier.0).try_into().unwrap_or_default()
    }

    /// Zero for a time in the past.
    pub fn remaining(self) -> Duration {
        self.0.duration_since(Timestamp::now()).try_into().unwrap_or_default()
    }

    /// Zero for a time in the future.
    pub fn age(self) -> Duration {
        Timestamp::now().duration_since(self.0).try_into().unwrap_or_default()
    }
}

impl From<i64> for Time {
    fn from(micros: i64) -> Self {
        Self(Timestamp::from_microsecond(micros).unwrap_or(Timestamp::MAX))
    }
}

/// To the second, for people.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.0}", self.0)
    }
}

/// An RFC 3339 time, a date in UTC, or a duration that counts back from now.
impl FromStr for Time {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let ago = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
        let time = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok().or_else(ago);
        time.map(Self).ok_or_else(|| {
            Invalid(
                "write a time as 2026-03-01T09:30:00Z, 2026-03-01, or 2h for two hours ago".into(),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_dates_and_ages_parse() {
        let shown = |text: &str| text.parse::<Time>().unwrap().to_string();
        assert_eq!(shown("2026-03-01T09:30:00.5+01:00"), "2026-03-01T08:30:00Z");
        assert_eq!(shown("2026-03-01"), "2026-03-01T00:00:00Z");
        assert_eq!("2d".parse::<Time>().unwrap().age().as_secs() / 3600, 48);
        assert!("01/03/2026".parse::<Time>().is_err());
    }
}
