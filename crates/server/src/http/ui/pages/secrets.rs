//! Which states hold secrets, and how their number has moved.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::Glob;
use statekeep_api::pages::Tab;
use statekeep_error::Result;

use crate::app::App;
use crate::http::ui::chart;
use crate::http::ui::forms::{Asked, Paths, paths_field, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{Tone, badge, card, empty, more, table, text};
use crate::http::ui::session::Session;
use crate::paging::Rows;
use crate::secrets::tally::{self, Tally};

#[derive(Deserialize)]
pub struct Query {
    path: Option<Paths>,
    after: Option<String>,
}

pub async fn over_time(app: &App, session: &Session, glob: Option<&Glob>) -> Result<Markup> {
    const TITLE: &str = "Secrets in current versions";
    let counts = tally::over_time(app, &session.actor, glob).await?;
    Ok(html! { @if !counts.is_empty() { (card(TITLE, chart::steps(TITLE, &counts))) } })
}

fn row(Tally { path, live, ever, has_unscanned }: &Tally) -> [Markup; 4] {
    [
        html! { a href=(Tab::Secrets.of(path)) { (path) } },
        text(live),
        text(ever - live),
        if *has_unscanned {
            badge(Tone::Warn, "some could not be read")
        } else {
            text("all versions")
        },
    ]
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(Query { path, after }): Asked<Query>,
) -> Result<Response> {
    let glob = path.as_ref().map(|it| &it.glob);
    let Rows(tallies, next) =
        tally::list(&app, &session.actor, glob, false, super::rows_after(after)).await?;
    let typed = path.as_ref().map_or("", |it| &it.typed);
    let content = html! {
        header.heading {
            h1 { "Secrets" }
            p { "Open a state to see where each one is, who has read it, and how to take it out. No page shows a value." }
        }
        (over_time(&app, &session, glob).await?)
        (card("By state", html! {
            form.filter { (paths_field(path.as_ref())) button.quiet { "Filter" } }
            @if tallies.is_empty() {
                (empty("No scan has found a secret here. A write is scanned within seconds. To scan a backend that you have not moved yet:",
                    Some("statekeep scan s3://BUCKET")))
            } @else {
                (table(["State", "Live", "Retired or purged", "Scanned"], tallies.iter().map(row)))
            }
            (more("More", next.map(|next| with_query("/ui/secrets", &[("path", typed), ("after", &next)]))))
        }))
    };
    Ok(session.page(Some(Section::Secrets), "Secrets", content))
}
