//! A state's secrets: where each is, over which versions, who has had it, and its remedy.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::words::{count, ranges};
use statekeep_api::{Reader, Secret, StatePath, StateSecrets, Unscanned};
use statekeep_error::Result;
use statekeep_scan::Remedy;

use super::StatePage;
use crate::app::App;
use crate::http::ui::forms::Asked;
use crate::http::ui::pages::secrets::over_time;
use crate::http::ui::parts::{Tone, badge, empty, facts, notice, paged, prose, text, when};
use crate::http::ui::session::Session;
use crate::secrets::exposure;
use crate::secrets::inventory::{LIVE, PURGED, QUARANTINED, RETIRED};

const PER_PAGE: usize = 25;

#[derive(Deserialize)]
pub struct Query {
    path: StatePath,
    page: Option<usize>,
}

fn reader(Reader { actor, reads, writes, last, .. }: &Reader) -> Markup {
    let times = [(reads, "read"), (writes, "write")]
        .into_iter()
        .filter(|(n, _)| **n > 0)
        .map(|(n, noun)| count(n, noun));
    html! { div { (actor) span.muted { " · " (Vec::from_iter(times).join(", ")) ", last " (when(*last)) } } }
}

fn remedy(secret: &Secret) -> Markup {
    let remedies = secret
        .places
        .iter()
        .filter_map(|place| serde_json::from_value::<Remedy>(place.remedy.clone().into()).ok());
    match &*secret.status {
        PURGED => text("None is needed here. Those who had it still do."),
        QUARANTINED => {
            text("A refused write has it, so it may be the one in use. Decide on that write first.")
        }
        RETIRED => prose(&format!(
            "Make sure that it no longer works, then cut it out of the history with `statekeep secrets purge {} --retired --reason …`",
            secret.path
        )),
        _ => prose(remedies.min().unwrap_or(Remedy::Rotate).advice()),
    }
}

fn describe(secret: &Secret) -> Markup {
    let tone = match &*secret.status {
        LIVE => Tone::Bad,
        PURGED => Tone::Good,
        _ => Tone::Warn,
    };
    let readers = secret.readers.as_deref().unwrap_or_default();
    let places = html! { @for it in &secret.places { div { code { (it.address) } " " code.muted { (it.attribute) } span.muted { " · " (it.rule) } } } };
    let mut rows = vec![("Where", places)];
    let lists = [("Versions", &secret.versions), ("Quarantined", &secret.quarantined)];
    rows.extend(
        lists
            .into_iter()
            .filter(|(_, numbers)| !numbers.is_empty())
            .map(|(name, numbers)| (name, text(ranges(numbers)))),
    );
    rows.push(("Had by", html! { @if readers.is_empty() { "Nobody, through this server" } @for it in readers { (reader(it)) } }));
    rows.push(("Remedy", remedy(secret)));
    html! { section.card { h2 { "Secret " code { (secret.id) } " " (badge(tone, &secret.status)) } (facts(rows)) } }
}

fn gaps(unscanned: &[Unscanned]) -> Markup {
    let Some(latest) = unscanned.last() else { return html! {} };
    let mut versions: Vec<i64> = unscanned.iter().filter_map(|it| it.version).collect();
    versions.dedup();
    notice(
        Tone::Warn,
        html! {
            p {
                strong { "Some content could not be scanned, and may hold any secret" } ": " (latest.cause) "."
                @if !versions.is_empty() { " Versions: " (ranges(&versions)) "." }
            }
        },
    )
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(Query { path, page }): Asked<Query>,
) -> Result<Response> {
    let StateSecrets { mut secrets, unscanned, .. } =
        exposure::of_path(&app, &session.actor, &path).await?;
    secrets.sort_by_key(|secret| (secret.status == PURGED, secret.status != LIVE));
    let (shown, pager) =
        paged(&secrets, PER_PAGE, page, |page| format!("{}&page={page}", Tab::Secrets.of(&path)));
    let content = html! {
        (gaps(&unscanned))
        @if secrets.is_empty() { .card { (empty("No scan has found a secret in this state.", None)) } }
        (over_time(&app, &session, Some(&(&path).into())).await?)
        @for secret in shown { (describe(secret)) }
        (pager)
    };
    Ok(StatePage::open(&app, session, &path).await?.render(Tab::Secrets, content))
}
