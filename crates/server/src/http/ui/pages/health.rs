//! Whether the root key answers, and the backups are fresh and proven.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use statekeep_api::{Backup, KeyStatus, Paging, Rotation, RotationPhase, words};
use statekeep_error::Result;

use crate::app::App;
use crate::backups;
use crate::config::backups::BackupTask;
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{Tone, badge, card, code, empty, facts, prose, table, text, when};
use crate::http::ui::session::Session;
use crate::operations::keys::status;

fn rotation(rotation: &Rotation) -> Markup {
    html! {
        @match (rotation.phase, rotation.finished_at) {
            (RotationPhase::Done, Some(end)) => { "finished " (when(end)) },
            (RotationPhase::Stalled, _) => (badge(Tone::Bad, "stalled")),
            _ => { (badge(Tone::Info, "under way")) " begun " (when(rotation.started_at)) },
        }
        @if let Some(blocked_by) = &rotation.blocked_by { div { (prose(blocked_by)) } }
    }
}

fn root_key(app: &App, status: &KeyStatus) -> Markup {
    let standing = match (
        app.keys.store.are_answering() && status.unusable.is_none(),
        status.is_in_use,
    ) {
        (false, _) => badge(Tone::Bad, "not answering"),
        (true, false) => {
            html! { (badge(Tone::Warn, "not in use")) " " (prose("`statekeep key rotate` moves the store to it")) }
        }
        (true, true) => badge(Tone::Good, "in use"),
    };
    let mut rows = vec![("Status", standing), ("Kept in", code(&status.configured))];
    rows.extend(status.keys.iter().map(|key| {
        let backups = words::count(key.backups.len(), "backup");
        let name = if key.current { "Current key" } else { "Earlier key" };
        (name, html! { code { (key.id) } .muted { "needed by " @if key.needed { "the store and " } (backups) } })
    }));
    rows.push(("Rotation", status.rotation.as_ref().map_or(text("none yet"), rotation)));
    card(
        "Root key",
        html! {
            (facts(rows))
            @if app.own_key_file.is_some() { p.muted { "The key is a file that the server made. Keep a copy elsewhere: no state or backup opens without it." } }
        },
    )
}

async fn task(app: &App, task: BackupTask) -> Result<Markup> {
    let last = task.last_success(app).await?;
    let interval = task.interval(app);
    Ok(html! {
        @match last {
            None => (badge(Tone::Warn, "none yet")),
            Some(time) if task.is_overdue(app, last) => { (badge(Tone::Bad, "overdue")) " " (when(time)) },
            Some(time) => (when(time)),
        }
        .muted { @match interval { Some(every) => { "due every " (humantime::format_duration(every)) }, None => "no schedule" } }
    })
}

fn row(backup: &Backup) -> [Markup; 4] {
    let rehearsal = match backup.verified_at {
        _ if backup.failed_rehearsal => badge(Tone::Bad, "failed"),
        Some(time) => html! { (badge(Tone::Good, "passed")) " " (when(time)) },
        None => text("not yet"),
    };
    let place = code(backup.location.as_deref().unwrap_or_default());
    [
        html! { (when(backup.created_at)) " by " (backup.made_by) },
        place,
        text(backup.size.map(words::size).unwrap_or_default()),
        rehearsal,
    ]
}

pub async fn show(State(app): State<App>, session: Session) -> Result<Response> {
    let status = status::without_counts(&app, &session.actor).await?;
    let latest =
        backups::list(&app, &session.actor, Paging { after: None, limit: Some(10) }).await?.backups;
    let background = [
        ("Last backup", task(&app, BackupTask::Backup).await?),
        ("Last rehearsal", task(&app, BackupTask::Rehearsal).await?),
    ];
    let content = html! {
        h1 { "Health" }
        .halves { (root_key(&app, &status)) (card("Recovery", facts(background))) }
        (card("Latest backups", html! {
            @if latest.is_empty() {
                (empty("There is no backup. Take one, and rehearse its restore:", Some("statekeep backup create FILE\nstatekeep backup verify FILE")))
            } @else {
                (table(["Taken", "Where", "Size", "Rehearsal"], latest.iter().map(row)))
            }
        }))
    };
    Ok(session.page(Some(Section::Health), "Health", content))
}
