//! The pieces that pages are made of.

use std::fmt::Display;

use maud::{Markup, html};
use statekeep_api::{Plan, PlanStatus, Provenance, Time, Verdict, summary, words};

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Tone {
    Plain,
    Good,
    Info,
    Warn,
    Bad,
}

impl From<&Plan> for Tone {
    fn from(plan: &Plan) -> Self {
        match plan.status {
            PlanStatus::Applying | PlanStatus::Applied if let Some(run) = plan.runs.last() => {
                run.verdict.into()
            }
            PlanStatus::Pending => Self::Warn,
            PlanStatus::Approved | PlanStatus::Applied => Self::Good,
            PlanStatus::Applying => Self::Info,
            PlanStatus::Rejected => Self::Bad,
            PlanStatus::Stale | PlanStatus::Expired => Self::Plain,
        }
    }
}

impl From<Verdict> for Tone {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::Running => Self::Info,
            Verdict::Complete => Self::Good,
            Verdict::Incomplete => Self::Warn,
            Verdict::Violation => Self::Bad,
        }
    }
}

pub fn badge(tone: impl Into<Tone>, text: impl Display) -> Markup {
    html! { span.badge.(tone.into()) { (text) } }
}

pub fn plan_status(plan: &Plan) -> Markup {
    badge(plan, summary::status(plan))
}

pub fn notice(tone: Tone, content: Markup) -> Markup {
    html! { .notice.(tone) { (content) } }
}

/// A message whose commands are in backticks.
pub fn prose(text: &str) -> Markup {
    let is_balanced = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (n, part) in text.splitn(if is_balanced { usize::MAX } else { 1 }, '`').enumerate() {
            @if n % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// A message of the server's, which has no full stop. It may start with a name, which stays as it is.
pub fn sentence(text: &str) -> Markup {
    let starts_plainly = [
        "a ", "an ", "it ", "no ", "not ", "the ", "this ", "that ", "there ", "give ", "write ",
        "plan ", "run ", "token ",
    ];
    let (first, rest) =
        text.split_at(usize::from(starts_plainly.iter().any(|word| text.starts_with(word))));
    html! { (first.to_uppercase()) (prose(rest)) "." }
}

/// As `5 minutes ago` or `in 2 hours`, with the exact time as its title.
pub fn when(time: Time) -> Markup {
    let seconds = time.age().max(time.remaining()).as_secs();
    let units =
        [(365 * 86_400, "year"), (86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second")];
    let (length, unit) =
        units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    let span = words::count((seconds + length / 2) / length, unit);
    html! {
        time datetime=(time) title=(time) {
            @if time > Time::now() { "in " (span) } @else if seconds < 60 { "just now" } @else { (span) " ago" }
        }
    }
}

pub fn exact(time: Time) -> Markup {
    html! { time datetime=(time) { (time.to_string().replace('T', " ").replace('Z', " UTC")) } }
}

pub fn code(text: impl Display) -> Markup {
    html! { code { (text) } }
}

pub fn text(text: impl Display) -> Markup {
    html! { (text) }
}

pub fn command(line: &str) -> Markup {
    html! { pre.command { (line) } }
}

/// What stands in for an empty list.
pub fn empty(message: &str, next: Option<&str>) -> Markup {
    html! { .empty { p { (prose(message)) } @if let Some(line) = next { (command(line)) } } }
}

pub fn card(title: &str, content: Markup) -> Markup {
    html! { section.card { h2 { (title) } (content) } }
}

/// On a narrow screen each row becomes a block, whose cells carry their headings.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
) -> Markup {
    html! {
        table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody {
                @for row in rows {
                    tr {
                        @for (heading, cell) in headings.iter().zip(row) {
                            td data-label=(heading) { @if !cell.0.is_empty() { div { (cell) } } }
                        }
                    }
                }
            }
        }
    }
}

pub fn facts<'a>(rows: impl IntoIterator<Item = (&'a str, Markup)>) -> Markup {
    html! { dl.facts { @for (name, value) in rows { dt { (name) } dd { (value) } } } }
}

/// What an issuer has vouched for.
pub fn provenance(from: &Provenance) -> Vec<(&'static str, Markup)> {
    let link = |url: &String| match url.strip_prefix("https://") {
        Some(shown) => html! { a href=(url) rel="noreferrer" { (shown) } },
        None => text(url),
    };
    let rows = [
        ("Person", from.person.as_ref().map(text)),
        ("Repository", from.repository.as_ref().map(text)),
        ("Ref", from.git_ref.as_ref().map(code)),
        (
            "Commit",
            from.commit
                .as_ref()
                .map(|commit| html! { code title=(commit) { (format!("{commit:.20}")) } }),
        ),
        ("CI run", from.run_url.as_ref().map(link)),
        ("Break-glass", from.break_glass.as_ref().map(code)),
    ];
    rows.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

pub fn more(label: &str, address: Option<String>) -> Markup {
    html! { @if let Some(address) = address { p.more { a.button.quiet href=(address) { (label) } } } }
}

/// One page of a list that is held whole. `address` gives that of another, counted from 1.
pub fn paged<T>(
    items: &[T],
    size: usize,
    page: Option<usize>,
    address: impl Fn(&str) -> String,
) -> (&[T], Markup) {
    let pages = items.len().div_ceil(size).max(1);
    let page = page.unwrap_or(1).clamp(1, pages);
    let start = (page - 1) * size;
    let end = items.len().min(page * size);
    let link = |to: usize, label: &str| html! { a.button.quiet href=(address(&to.to_string())) { (label) } };
    let pager = html! {
        @if pages > 1 {
            p.more {
                @if page > 1 { (link(page - 1, "Previous")) }
                span { (start + 1) " to " (end) " of " (items.len()) }
                @if page < pages { (link(page + 1, "Next")) }
            }
        }
    };
    (&items[start..end], pager)
}

/// Whether `text` has `part`, whatever its case.
pub fn has(text: &str, part: Option<&str>) -> bool {
    part.is_none_or(|part| text.to_lowercase().contains(&part.to_lowercase()))
}
