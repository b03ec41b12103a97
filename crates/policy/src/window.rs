//! Maintenance windows.

use std::ops::Range;

use jiff::civil::{self, Weekday};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};
use statekeep_api::Time;
use statekeep_formats::hcl::{Attribute, Block, Error};

const DAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// Windows repeat weekly, so the next one has closed by then.
const HORIZON_DAYS: i64 = 15;
const WEEK: std::time::Duration = std::time::Duration::from_secs(7 * 24 * 3600);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Window {
    /// On which it opens, from 0 for Monday.
    days: Vec<i8>,
    from: civil::Time,
    /// On the next day, unless it is after `from`.
    to: civil::Time,
    time_zone: String,
}

impl Window {
    pub fn read(mut block: Block) -> Result<Self, Error> {
        let days = |list: &Attribute| {
            let number = |day: String| {
                (0..)
                    .zip(DAYS)
                    .find(|(_, name)| day.eq_ignore_ascii_case(name))
                    .map(|(number, _)| number)
            };
            let numbers: Option<Vec<i8>> = list.one_or_more()?.into_iter().map(number).collect();
            numbers.ok_or_else(|| list.error(format!("write days as {}", DAYS.join(", "))))
        };
        let time = |key: Attribute| {
            key.text()?.parse().map_err(|_| key.error("write a time from \"00:00\" to \"23:59\""))
        };
        let zone = |key: &Attribute| {
            let name = key.text()?;
            TimeZone::get(&name)
                .map(|_| name)
                .map_err(|_| key.error("write a time zone such as \"Europe/Paris\""))
        };
        let window = Self {
            days: block.take_with("days", days)?.unwrap_or((0..7).collect()),
            from: time(block.require("from")?)?,
            to: time(block.require("to")?)?,
            time_zone: block.take_with("time_zone", zone)?.unwrap_or("UTC".into()),
        };
        block.finish().map(|()| window)
    }

    fn spans(&self, now: Time) -> Vec<Range<Time>> {
        let span = |offset: i64| {
            let zone = TimeZone::get(&self.time_zone).ok()?;
            let today = zone.to_datetime(Timestamp::from_microsecond(now.micros()).ok()?).date();
            let day = today.checked_add(offset.days()).ok()?;
            let last = if self.to > self.from { day } else { day.tomorrow().ok()? };
            let at = |day: civil::Date, time| {
                Some(Time::from(zone.to_timestamp(day.to_datetime(time)).ok()?.as_microsecond()))
            };
            self.days
                .contains(&day.weekday().since(Weekday::Monday))
                .then_some(at(day, self.from)?..at(last, self.to)?)
        };
        (-1..=HORIZON_DAYS).filter_map(span).collect()
    }
}

/// When one window of each list is open, from `now` on and in order.
pub fn openings(lists: &[Vec<Window>], now: Time) -> Vec<Range<Time>> {
    let spans = lists
        .iter()
        .map(|list| list.iter().flat_map(|window| window.spans(now)).collect::<Vec<_>>());
    let shared = spans.reduce(|these, those| {
        let overlaps =
            these.iter().flat_map(|a| those.iter().map(|b| a.start.max(b.start)..a.end.min(b.end)));
        overlaps.filter(|span| !span.is_empty()).collect()
    });
    let mut spans: Vec<_> = shared.into_iter().flatten().filter(|span| span.end > now).collect();
    spans.sort_by_key(|span| span.start);
    spans
}

/// Whether `new` is never open while `old` is closed. With no lists, a path is always open.
pub fn is_within(new: &[Vec<Window>], old: &[Vec<Window>]) -> bool {
    if old.is_empty() || new.is_empty() {
        return old.is_empty();
    }
    // Week by week for a year, since time zones shift against each other.
    (0..53).map(|weeks| Time::now().plus(WEEK * weeks)).all(|start| {
        let allowed = openings(old, start);
        let is_allowed = |span: Range<Time>| {
            let reach = |reached: Time, it: &Range<Time>| {
                if it.contains(&reached) { it.end } else { reached }
            };
            allowed.iter().fold(span.start.max(start), reach) >= span.end
        };
        openings(new, start)
            .into_iter()
            .filter(|span| span.start < start.plus(WEEK))
            .all(is_allowed)
    })
}

#[cfg(test)]
mod tests {
    use statekeep_formats::hcl;

    use super::*;

    #[test]
    fn windows_follow_local_time_and_overlap() {
        let window = |text: &str| {
            vec![Window::read(hcl::parse(&text.replace("; ", "\n")).unwrap()).unwrap()]
        };
        let night =
            window(r#"days = ["Sat"]; from = "22:00"; to = "04:00"; time_zone = "Europe/Paris""#);
        let early = window(r#"from = "01:00"; to = "06:00""#);
        let next = |lists: &[Vec<Window>], now: &str| {
            openings(lists, now.parse().unwrap())
                .first()
                .map(|span| format!("{} {}", span.start, span.end))
        };
        // Summer time starts in that night.
        let whole = Some("2026-03-28T21:00:00Z 2026-03-29T02:00:00Z".to_owned());
        assert_eq!(next(std::slice::from_ref(&night), "2026-03-23"), whole);
        assert_eq!(next(std::slice::from_ref(&night), "2026-03-29T01:59:00Z"), whole);
        assert_eq!(
            next(&[night.clone(), early], "2026-03-23").unwrap(),
            "2026-03-29T01:00:00Z 2026-03-29T02:00:00Z"
        );
        assert_eq!(next(&[night, window(r#"from = "12:00"; to = "13:00""#)], "2026-03-23"), None);
    }
}
