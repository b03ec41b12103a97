//! The pages of one state, and the heading that they share.

pub mod access;
pub mod compare;
pub mod contents;
pub mod history;
pub mod lock;
pub mod quarantine;
pub mod replace;
pub mod secrets;

use axum::extract::State;
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use statekeep_api::pages::Tab;
use statekeep_api::{AcceptState, Hold, HoldKind, StatePath, Status, pages};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};
use strum::VariantArray;

use super::overview::breadcrumbs;
use crate::app::App;
use crate::http::ui::forms::{Posted, reason_and};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{Tone, badge, notice, sentence, when};
use crate::http::ui::session::Session;
use crate::operations::states::{freeze, overview};

pub struct StatePage {
    pub session: Session,
    pub status: Status,
}

fn operation(tab: Tab) -> Operation {
    match tab {
        Tab::Contents | Tab::Lock => Operation::Status,
        Tab::History => Operation::History,
        Tab::Secrets => Operation::Exposure,
        Tab::Quarantine => Operation::ListQuarantine,
        Tab::Access => Operation::ListAccess,
    }
}

impl StatePage {
    pub async fn open(app: &App, session: Session, path: &StatePath) -> Result<Self> {
        Ok(Self { status: overview::status(app, &session.actor, path).await?, session })
    }

    pub fn may(&self, operation: Operation) -> bool {
        self.session.may(operation, Scope::Path(&self.status.path))
    }

    fn freeze(&self) -> Markup {
        let Status { path, version, last_run, .. } = &self.status;
        let hidden: [(&str, &dyn ToString); 2] =
            [("path", path), ("if_version", &version.unwrap_or(0))];
        notice(
            Tone::Bad,
            html! {
                p { strong { "Frozen" } ": a run did what its plan did not say. Nothing is applied here until an operator accepts the state or restores a version." }
                @if let Some(run) = last_run.as_ref().filter(|run| run.froze) {
                    p.actions {
                        @if self.may(Operation::ListRuns) { a href=(pages::run(&run.id)) { "See what the run did" } }
                        @if self.may(Operation::Restore) && run.base_version > 0 {
                            a href=(replace::restore_address(path, run.base_version)) { "Restore version " (run.base_version) }
                        }
                    }
                }
                @if self.may(Operation::AcceptState) {
                    details.fine {
                        summary { "Accept the state as it stands" }
                        (self.session.form("/ui/state/unfreeze", &hidden, reason_and("Accept and unfreeze")))
                    }
                }
            },
        )
    }

    fn hold(&self, hold: &Hold) -> Markup {
        match hold.kind {
            HoldKind::Frozen => self.freeze(),
            _ => notice(
                Tone::Warn,
                html! { p { strong { "On hold" } ": " (sentence(&hold.message)) } },
            ),
        }
    }

    pub fn render(&self, current: Tab, content: Markup) -> Response {
        let Status {
            path,
            protected,
            frozen,
            lock,
            holds,
            break_glass,
            quarantined,
            deleted_at,
            ..
        } = &self.status;
        let content = html! {
            h1 {
                (breadcrumbs(path, true))
                @if *protected { " " (badge(Tone::Info, "protected")) }
                @if *frozen { " " (badge(Tone::Bad, "frozen")) }
                @if lock.is_some() { " " (badge(Tone::Warn, "locked")) }
                @if deleted_at.is_some() { " " (badge(Tone::Plain, "deleted")) }
            }
            @for hold in holds { (self.hold(hold)) }
            @for open in break_glass {
                (notice(Tone::Bad, html! { p { strong { "Emergency access" } " for " (open.holder) " ends " (when(open.expires_at)) ": " q { (open.reason) } } }))
            }
            nav.tabs aria-label="This state" {
                @for tab in Tab::VARIANTS.iter().filter(|tab| self.may(operation(**tab))) {
                    a href=(tab.of(path)) aria-current=[(*tab == current).then_some("page")] {
                        (tab) @if *tab == Tab::Quarantine && *quarantined > 0 { " " (badge(Tone::Warn, quarantined)) }
                    }
                }
                @if self.may(Operation::ListEvents) { a href={ "/ui/audit?path=" (path) } { "Events" } }
            }
            (content)
        };
        self.session.page(Some(Section::Overview), &format!("{path} · {current}"), content)
    }
}

pub async fn unfreeze(
    State(app): State<App>,
    Posted(session, request): Posted<AcceptState>,
) -> Result<Redirect> {
    Ok(Redirect::to(&Tab::Contents.of(&freeze::accept(&app, &session.actor, request).await?.path)))
}
