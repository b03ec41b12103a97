//! The masked difference between two versions.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::{Diff, DiffQuery, StatePath};
use statekeep_error::Result;

use super::StatePage;
use crate::app::App;
use crate::http::ui::diff;
use crate::http::ui::diff::UNFOLDED;
use crate::http::ui::forms::Asked;
use crate::http::ui::parts::{card, empty, paged};
use crate::http::ui::session::Session;
use crate::operations::states::masked;

const ROUTE: &str = "/ui/state/diff";
const PER_PAGE: usize = 100;

#[derive(Deserialize)]
pub struct Position {
    page: Option<usize>,
}

pub fn address(path: &StatePath, from: i64, to: i64) -> String {
    format!("{ROUTE}?path={path}&from={from}&to={to}")
}

pub fn form(path: &StatePath, from: i64, to: i64) -> Markup {
    html! {
        form.filter action=(ROUTE) {
            input type="hidden" name="path" value=(path);
            label { "From version" input type="number" name="from" min="0" value=(from); }
            label { "To version" input type="number" name="to" min="1" value=(to); }
            button.quiet { "Compare" }
        }
    }
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<DiffQuery>,
    Asked(position): Asked<Position>,
) -> Result<Response> {
    let page = StatePage::open(&app, session, &query.path).await?;
    let Diff { path, from, to, changes } = masked::diff(&app, &page.session.actor, query).await?;
    let (shown, pager) = paged(&changes, PER_PAGE, position.page, |page| {
        format!("{}&page={page}", address(&path, from, to))
    });
    let title = if from == 0 {
        format!("All of version {to}")
    } else {
        format!("From version {from} to {to}")
    };
    let content = html! {
        (form(&path, from, to))
        @if changes.is_empty() { (empty("No resource or output differs.", None)) }
        @for it in shown { (diff::change(&it.action, &it.address, &[], &it.attributes, shown.len() <= UNFOLDED)) }
        (pager)
    };
    Ok(page.render(Tab::History, card(&title, content)))
}
