//! Alerts, and acknowledging them.

use axum::extract::State;
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::{ALERTS, Tab};
use statekeep_api::{AckAlert, Alert, AlertFilter, AlertKind};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};
use strum::VariantNames;

use crate::alerts;
use crate::app::App;
use crate::http::ui::forms::{Asked, Paths, Posted, choice, paths_field, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{Tone, badge, empty, more, sentence, when};
use crate::http::ui::session::Session;

#[derive(Deserialize)]
pub struct Query {
    path: Option<Paths>,
    kind: Option<AlertKind>,
    all: Option<bool>,
    after: Option<String>,
}

impl Query {
    fn address(&self, after: Option<&str>) -> String {
        let kind = self.kind.map(|kind| kind.to_string()).unwrap_or_default();
        let path = self.path.as_ref().map_or("", |it| &it.typed);
        let all = if self.all == Some(true) { "true" } else { "" };
        with_query(
            ALERTS,
            &[("path", path), ("kind", &kind), ("all", all), ("after", after.unwrap_or_default())],
        )
    }
}

/// An admin sees alerts, but without the role audit few of the pages that they are about.
pub fn address(session: &Session, alert: &Alert) -> String {
    match &alert.path {
        Some(path) if !session.may(Operation::ListEvents, Scope::Path(path)) => {
            Tab::Contents.of(path)
        }
        _ => alert.page.clone(),
    }
}

fn item(session: &Session, alert: &Alert) -> Markup {
    let tone = match alert.kind {
        _ if alert.acked_at.is_some() => Tone::Plain,
        AlertKind::Violation
        | AlertKind::BreakGlass
        | AlertKind::BackupFailed
        | AlertKind::RehearsalFailed => Tone::Bad,
        _ => Tone::Warn,
    };
    let fields = html! { .filter { label { "Comment (optional)" input name="comment" maxlength="1000"; } button { "Acknowledge" } } };
    html! {
        li {
            span { (badge(tone, alert.kind)) " " a href=(address(session, alert)) { (alert.path.as_ref().map_or("The server", |path| path.as_str())) } }
            (when(alert.raised_at))
            p { (sentence(&alert.message)) }
            @if let Some(by) = &alert.acked_by {
                p { "Acknowledged by " (by) @if let Some(comment) = &alert.comment { ": " q { (comment) } } }
            } @else if session.may(Operation::AckAlert, alerts::scope(alert)) {
                details.fine { summary { "Acknowledge alert " (alert.id) } (session.form("", &[("id", &alert.id)], fields)) }
            }
        }
    }
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<Query>,
) -> Result<Response> {
    let all = query.all == Some(true);
    let kind = query.kind.map(|kind| kind.to_string());
    let filter =
        AlertFilter { path: query.path.as_ref().map(|it| it.glob.clone()), kind: query.kind, all };
    let page =
        alerts::list(&app, &session.actor, filter, super::rows_after(query.after.clone())).await?;
    let content = html! {
        h1 { "Alerts" }
        .card {
            form.filter {
                (paths_field(query.path.as_ref()))
                (choice("Kind", "kind", kind.as_deref(), "any", AlertKind::VARIANTS))
                label.tick { input type="checkbox" name="all" value="true" checked[all]; "Acknowledged ones too" }
                button.quiet { "Filter" }
            }
            @if page.alerts.is_empty() {
                (empty("No alert matches. To see that your receivers get them:", Some("statekeep alerts test")))
            } @else {
                ul.items { @for alert in &page.alerts { (item(&session, alert)) } }
            }
            (more("Older", page.next.map(|next| query.address(Some(&next)))))
        }
    };
    Ok(session.page(Some(Section::Alerts), "Alerts", content))
}

pub async fn acknowledge(
    State(app): State<App>,
    Asked(query): Asked<Query>,
    Posted(session, request): Posted<AckAlert>,
) -> Result<Redirect> {
    alerts::ack(&app, &session.actor, request).await?;
    Ok(Redirect::to(&query.address(query.after.as_deref())))
}
