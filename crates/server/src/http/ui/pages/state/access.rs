//! Who can do what on one path.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use statekeep_api::pages::Tab;
use statekeep_api::{AccessEntry, PathQuery};
use statekeep_error::Result;

use super::StatePage;
use crate::app::App;
use crate::http::ui::forms::Asked;
use crate::http::ui::parts::{Tone, badge, card, table, text, when};
use crate::http::ui::session::Session;
use crate::identity::access;

fn row(entry: &AccessEntry) -> [Markup; 3] {
    let conditions = html! {
        @if let Some(issuer) = &entry.issuer { div { "issuer " code { (issuer) } } }
        @for (claim, values) in &entry.claims { div { code { (claim) " = " (values.join(" or ")) } } }
        @for network in &entry.networks { div { "from " code { (network) } } }
        @if let Some(end) = entry.expires_at { div { "ends " (when(end)) } }
    };
    [
        html! { (entry.name) " " (badge(Tone::Plain, &entry.kind)) },
        text(entry.can.join(", ")),
        conditions,
    ]
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(PathQuery { path }): Asked<PathQuery>,
) -> Result<Response> {
    let entries = access::list(&app, &session.actor, &path).await?.entries;
    let content =
        card("Who has access", table(["Name", "Can", "Conditions"], entries.iter().map(row)));
    Ok(StatePage::open(&app, session, &path).await?.render(Tab::Access, content))
}
