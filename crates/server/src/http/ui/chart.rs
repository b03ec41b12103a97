//! A count over time, as steps. Its labels are HTML, so they keep their size on a narrow screen.

use maud::{Markup, html};
use statekeep_api::Time;

use crate::secrets::tally::DAY_MICROS;

const WIDTH: i64 = 1000;
const HEIGHT: i64 = 100;
const SHORTEST_SPAN: i64 = 7;

fn date(day: i64) -> String {
    format!("{:.10}", Time::from(day.saturating_mul(DAY_MICROS)).to_string())
}

/// `counts` has the count from each day on, oldest first.
pub fn steps(title: &str, counts: &[(i64, i64)]) -> Markup {
    let today = Time::now().micros() / DAY_MICROS;
    let first = counts.first().map_or(today, |(day, _)| day - 1).min(today - SHORTEST_SPAN);
    let top = counts.iter().map(|(_, count)| *count).max().unwrap_or(0).max(1);
    let step = |(day, count): &(i64, i64)| {
        format!(
            "H{}V{}",
            (day - first) * WIDTH / (today + 1 - first),
            HEIGHT - count * HEIGHT / top
        )
    };
    let line = format!("M0 {HEIGHT}{}H{WIDTH}", String::from_iter(counts.iter().map(step)));
    let now = counts.last().map_or(0, |(_, count)| *count);
    html! {
        .chart role="img" aria-label={ (title) " since " (date(first)) ": " (top) " at most, and " (now) " now" } {
            .scale { span { (top) } span { "0" } }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" {
                path.area d={ (line) "V" (HEIGHT) "Z" } {}
                path.line d=(line) {}
            }
            .dates { span { (date(first)) } span { "Today: " (now) } }
        }
    }
}
