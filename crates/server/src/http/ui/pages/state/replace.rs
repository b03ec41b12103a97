//! Making an earlier version or a quarantined write the current one, after a look at what is lost.

use axum::extract::State;
use axum::response::{Redirect, Response};
use maud::{Markup, html};
use statekeep_api::pages::Tab;
use statekeep_api::{
    AcceptWrite, Preview, QuarantineQuery, Restore, Saved, StatePath, VersionQuery, words,
};
use statekeep_error::Result;

use super::{StatePage, compare};
use crate::app::App;
use crate::http::ui::forms::{Asked, Posted, reason_and};
use crate::http::ui::parts::{Tone, card, code, command, notice, table};
use crate::http::ui::session::Session;
use crate::operations::head;
use crate::operations::states::preview;

pub fn restore_address(path: &StatePath, version: i64) -> String {
    format!("/ui/state/restore?path={path}&version={version}")
}

fn confirmation(page: &StatePage, preview: Preview, source: (&str, i64), button: &str) -> Markup {
    let path = &page.status.path;
    let hidden: [(&str, &dyn ToString); 3] =
        [("path", path), (source.0, &source.1), ("if_version", &preview.current_version)];
    html! {
        p { "It becomes version " (preview.current_version + 1) ", and every other version stays. This changes the state only, not the infrastructure." }
        @match &preview.forgotten {
            None => (notice(Tone::Warn, html! { p { "One of the two cannot be read, so what the state would stop tracking is not known." } })),
            Some(objects) if objects.is_empty() => p { "The state would go on tracking every object that it does now." },
            Some(objects) => {
                (notice(Tone::Warn, html! { p {
                    strong { "The state would stop tracking " (words::count(objects.len(), "object")) "." }
                    " If they exist, import them afterwards or remove them by hand."
                } }))
                (table(["Address", "Id"], objects.iter().map(|it| [code(&it.address), code(it.id.as_deref().unwrap_or_default())])))
                details.fine {
                    summary { "Their import blocks" }
                    (command(&String::from_iter(objects.iter().map(|it| &*it.import_block))))
                }
            },
        }
        @if preview.purged { (notice(Tone::Warn, html! { p { "A purge has cut secrets out of it, so the next plan may set or replace them." } })) }
        @if page.status.lock.is_some() {
            (notice(Tone::Bad, html! { p { "The state is locked, so this would be refused. " a href=(Tab::Lock.of(path)) { "See the lock" } } }))
        }
        (page.session.form("", &hidden, reason_and(button)))
    }
}

pub async fn ask_to_restore(
    State(app): State<App>,
    session: Session,
    Asked(VersionQuery { path, version }): Asked<VersionQuery>,
) -> Result<Response> {
    let preview = preview::of_version(&app, &session.actor, &path, version).await?;
    let page = StatePage::open(&app, session, &path).await?;
    let title = format!("Restore version {version}");
    let content = html! {
        p { a href=(compare::address(&path, preview.current_version, version)) { "See what would change" } }
        (confirmation(&page, preview, ("version", version), &title))
    };
    Ok(page.render(Tab::History, card(&title, content)))
}

pub async fn ask_to_accept(
    State(app): State<App>,
    session: Session,
    Asked(QuarantineQuery { path, id }): Asked<QuarantineQuery>,
) -> Result<Response> {
    let preview = preview::of_quarantined(&app, &session.actor, &path, id).await?;
    let page = StatePage::open(&app, session, &path).await?;
    let title = format!("Accept write {id}");
    Ok(page.render(Tab::Quarantine, card(&title, confirmation(&page, preview, ("id", id), &title))))
}

fn to_history(saved: Saved) -> Redirect {
    Redirect::to(&Tab::History.of(&saved.path))
}

pub async fn restore(
    State(app): State<App>,
    Posted(session, request): Posted<Restore>,
) -> Result<Redirect> {
    head::restore(&app, &session.actor, request).await.map(to_history)
}

pub async fn accept(
    State(app): State<App>,
    Posted(session, request): Posted<AcceptWrite>,
) -> Result<Redirect> {
    head::accept(&app, &session.actor, request).await.map(to_history)
}
