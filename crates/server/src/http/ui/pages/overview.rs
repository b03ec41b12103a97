//! What needs a person, the states as a tree, and which reads which.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::{OVERVIEW, Tab};
use statekeep_api::{DriftResult, StatePath, StateSummary, words};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};

use super::attention;
use crate::app::App;
use crate::http::ui::forms::{Asked, text_field, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::graph;
use crate::http::ui::graph::Needs;
use crate::http::ui::parts::{Tone, badge, card, empty, more, when};
use crate::http::ui::session::Session;
use crate::operations::states::tree;
use crate::operations::states::tree::{TreeItem, Wanted};
use crate::paging::Rows;
use crate::states::links;
use crate::states::links::Link;

#[derive(Deserialize)]
pub struct Query {
    folder: Option<StatePath>,
    find: Option<String>,
    after: Option<String>,
}

fn folder_address(folder: &str) -> String {
    format!("{OVERVIEW}?folder={folder}")
}

/// A path, with a link to each folder above its last segment.
pub fn breadcrumbs(path: &StatePath, with_links: bool) -> Markup {
    let path = path.as_str();
    html! {
        @for (end, _) in path.match_indices('/') {
            @let name = path[..end].rsplit('/').next().unwrap_or_default();
            @if with_links { a href=(folder_address(&path[..end])) { (name) } } @else { (name) }
            "/"
        }
        (path.rsplit('/').next().unwrap_or_default())
    }
}

fn name(item: &TreeItem) -> &str {
    match item {
        TreeItem::State(state) => state.path.as_str(),
        TreeItem::Folder(folder) => folder,
    }
}

fn leaf(state: &StateSummary, name: &str) -> Markup {
    html! {
        span {
            a href=(Tab::Contents.of(&state.path)) title=(state.path) { (name) }
            @if state.frozen { " " (badge(Tone::Bad, "frozen")) }
            @if state.locked { " " (badge(Tone::Warn, "locked")) }
            @if state.drift == Some(DriftResult::Changes) { " " (badge(Tone::Warn, "drift")) }
        }
        span.muted {
            @if let Some(count) = state.resources { (words::count(count, "resource")) " · " }
            "version " (state.version) " · " (when(state.updated_at))
        }
    }
}

/// `depth` is how much of each path the enclosing folders have named.
fn branches(items: &[TreeItem], depth: usize) -> Markup {
    fn folder(item: &TreeItem, depth: usize) -> Option<&str> {
        Some(name(item).get(depth..)?.split_once('/')?.0)
    }
    let is_same = |a: &TreeItem, b: &TreeItem| {
        folder(a, depth).is_some() && folder(a, depth) == folder(b, depth)
    };
    html! {
        ul.tree {
            @for group in items.chunk_by(is_same) {
                @let own = name(&group[0]).get(depth..).unwrap_or_default();
                @match (folder(&group[0], depth), &group[0]) {
                    (Some(folder), _) => li { details open { summary { (folder) "/" } (branches(group, depth + folder.len() + 1)) } },
                    (None, TreeItem::State(state)) => li.leaf { (leaf(state, own)) },
                    (None, TreeItem::Folder(folder)) => li.leaf { a href=(folder_address(folder)) { (own) "/" } },
                }
            }
        }
    }
}

async fn states(app: &App, session: &Session, query: &Query) -> Result<Markup> {
    let wanted = Wanted {
        folder: query.folder.as_ref(),
        text: query.find.as_deref(),
        after: query.after.clone(),
    };
    let Rows(items, next) = tree::branch(app, &session.actor, wanted).await?;
    let folder = query.folder.as_ref().map_or("", StatePath::as_str);
    let find = query.find.as_deref();
    let address = |after: String| {
        with_query(
            OVERVIEW,
            &[("folder", folder), ("find", find.unwrap_or_default()), ("after", &after)],
        )
    };
    let is_unused = items.is_empty() && folder.is_empty() && find.is_none();
    Ok(card(
        "States",
        html! {
            @if is_unused {
                (empty("There is no state that you may see. In a root module with `backend \"http\" {}`, run:",
                    Some("statekeep run dev/example -- terraform init\nstatekeep run dev/example -- terraform apply")))
            } @else {
                form.filter role="search" {
                    input type="hidden" name="folder" value=(folder);
                    (text_field("Find a state", "find", find, "Any part of its path"))
                    button.quiet { "Find" }
                }
                @if items.is_empty() { (empty("No state matches.", None)) }
                @else { (branches(&items, query.folder.as_ref().map_or(0, |_| folder.len() + 1))) }
                (more("More", next.map(address)))
            }
        },
    ))
}

async fn stacks(app: &App, session: &Session, folder: Option<&StatePath>) -> Result<Markup> {
    const TITLE: &str = "Which stack reads which";
    let glob = folder.and_then(|folder| format!("{folder}/**").parse().ok());
    let Rows(found, next) = links::list(app, &session.actor, glob).await?;
    let mut needs = Needs::new();
    for Link { path, upstream } in &found {
        needs.entry(path.to_string()).or_default().insert(upstream.to_string());
    }
    Ok(card(
        TITLE,
        html! {
            @if needs.is_empty() {
                (empty("No stack here reads another. One that has `terraform_remote_state` shows after its next apply.", None))
            } @else {
                p.muted { "An arrow leads from a stack to one that reads its outputs."
                    @if next.is_some() { " These are the first " (found.len()) "; open a folder for its own." } }
                (graph::picture(TITLE, "reads", &needs, |path| format!("{}?path={path}", Tab::Contents.route())))
            }
        },
    ))
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<Query>,
) -> Result<Response> {
    let is_front = query.folder.is_none() && query.find.is_none() && query.after.is_none();
    let content = html! {
        @match &query.folder {
            Some(folder) => h1 { (breadcrumbs(folder, true)) "/" },
            None => h1 { "Overview" },
        }
        @if is_front { (attention::cards(&app, &session).await?) }
        @if session.may(Operation::ListStates, Scope::Anywhere) {
            .halves { (states(&app, &session, &query).await?) (stacks(&app, &session, query.folder.as_ref()).await?) }
        }
    };
    Ok(session.page(
        Some(Section::Overview),
        query.folder.as_ref().map_or("Overview", StatePath::as_str),
        content,
    ))
}
