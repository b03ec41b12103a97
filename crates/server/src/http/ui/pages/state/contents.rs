//! The current version: resources, outputs, providers, and what depends on what.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::{Change, Match, StatePath, Version, pages, words};
use statekeep_error::Result;
use statekeep_policy::Operation;

use super::StatePage;
use crate::app::App;
use crate::http::ui::forms::{Asked, text_field, with_query};
use crate::http::ui::graph::Needs;
use crate::http::ui::pages::attention::drift_found;
use crate::http::ui::parts::{
    Tone, badge, card, code, empty, facts, has, notice, paged, provenance, table, text, when,
};
use crate::http::ui::session::Session;
use crate::http::ui::{diff, graph};
use crate::operations::states::contents;
use crate::operations::states::contents::Contents;

const PER_PAGE: usize = 100;
const MOST_DRAWN: usize = 40;

#[derive(Deserialize)]
pub struct Query {
    path: StatePath,
    find: Option<String>,
    page: Option<usize>,
}

impl Query {
    fn address(&self, find: &str, page: &str) -> String {
        with_query(
            Tab::Contents.route(),
            &[("path", self.path.as_str()), ("find", find), ("page", page)],
        )
    }
}

fn version(page: &StatePage, head: &Version) -> Markup {
    let status = &page.status;
    let mut rows = vec![
        (
            "Version",
            html! { (head.version) span.muted { " · serial " (head.serial) " · " (words::size(head.size)) } },
        ),
        ("Written", html! { (when(head.authored_at)) " by " (head.author) }),
    ];
    rows.extend(provenance(&head.provenance));
    rows.extend(head.client_version.iter().map(|version| ("Client", text(version))));
    rows.push(("Lineage", code(&head.lineage)));
    rows.extend(status.last_run.iter().filter(|_| page.may(Operation::ListRuns)).map(|run| {
        ("Last run", html! { (badge(run.verdict, run.verdict)) " " a href=(pages::run(&run.id)) { (when(run.started_at)) } })
    }));
    rows.push((
        "Drift",
        match &status.drift {
            Some(check) => {
                html! { (drift_found(check)) span.muted { " · checked " (when(check.checked_at)) } }
            }
            None => text("Never checked"),
        },
    ));
    card("Current version", facts(rows))
}

fn resources(all: &[Match], query: &Query) -> Markup {
    let find = query.find.as_deref();
    let is_wanted =
        |it: &&Match| has(&it.address, find) || it.id.as_ref().is_some_and(|id| has(id, find));
    let wanted: Vec<_> = all.iter().filter(is_wanted).collect();
    let (shown, pager) =
        paged(&wanted, PER_PAGE, query.page, |page| query.address(find.unwrap_or_default(), page));
    let row = |it: &&Match| {
        [code(&it.address), html! { @if let Some(id) = &it.id { code.muted { (id) } } }]
    };
    card(
        "Resources",
        html! {
            form.filter role="search" {
                input type="hidden" name="path" value=(query.path);
                (text_field("Find a resource", "find", find, "Part of an address or id"))
                button.quiet { "Find" }
            }
            @if shown.is_empty() { (empty("No resource matches.", None)) } @else { (table(["Address", "Id"], shown.iter().map(row))) }
            (pager)
        },
    )
}

fn outputs(outputs: &[Change]) -> Markup {
    let row = |output: &Change| {
        let value = html! {
            @for it in &output.attributes {
                div { code {
                    @if let Some(key) = it.path.strip_prefix("value").filter(|key| !key.is_empty()) { span.muted { (key) " " } }
                    (diff::value(it.after.as_deref().unwrap_or_default()))
                } }
            }
        };
        [code(output.address.strip_prefix("output.").unwrap_or(&output.address)), value]
    };
    html! { @if !outputs.is_empty() { (card("Outputs", table(["Name", "Value"], outputs.iter().map(row)))) } }
}

fn needs(contents: &Contents) -> Needs {
    let all = contents.dependencies.iter();
    all.map(|(block, needs)| (block.to_string(), needs.iter().map(ToString::to_string).collect()))
        .collect()
}

fn dependencies(all: &Needs, query: &Query) -> Markup {
    const TITLE: &str = "Dependencies";
    let wanted =
        all.iter().filter(|(name, needs)| !needs.is_empty() && has(name, query.find.as_deref()));
    let total = wanted.clone().count();
    let mut needs = graph::direct(all, wanted.take(MOST_DRAWN));
    needs
        .values_mut()
        .for_each(|needed| *needed = needed.iter().take(MOST_DRAWN).cloned().collect());
    html! {
        @if total > 0 {
            (card(TITLE, html! {
                p.muted { "An arrow leads from a block to one that needs it."
                    @if total > MOST_DRAWN { " These are " (MOST_DRAWN) " of " (total) "; find a resource to see its own." } }
                // The last two names are what its instances' addresses share.
                (graph::picture(TITLE, "needs", &needs, |name| {
                    let start = name.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1);
                    query.address(&name[start..], "")
                }))
            }))
        }
    }
}

fn providers(contents: &Contents) -> Markup {
    let row = |(source, count): (&statekeep_api::Masked, &usize)| [code(source), text(count)];
    html! { @if !contents.providers.is_empty() { (card("Providers", table(["Source", "Objects"], contents.providers.iter().map(row)))) } }
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(query): Asked<Query>,
) -> Result<Response> {
    let page = StatePage::open(&app, session, &query.path).await?;
    let path = &query.path;
    let Some(head) = &page.status.head else {
        let (message, next) = match page.status.deleted_at {
            Some(_) => (
                "This state was deleted. An admin can bring it back:",
                format!("statekeep state undelete {path}"),
            ),
            None if page.status.protected => (
                "There is no state at this path yet. It is protected, so begin with a plan:",
                format!("statekeep plan {path}"),
            ),
            None => (
                "There is no state at this path yet. Its first apply makes one:",
                format!("statekeep run {path} -- terraform apply"),
            ),
        };
        return Ok(page.render(Tab::Contents, html! { .card { (empty(message, Some(&next))) } }));
    };
    let contents = match page.may(Operation::Inspect) {
        true => contents::of(&app, &page.session.actor, path).await?,
        false => Err(format!("that takes the role read or audit on {path}")),
    };
    let content = match contents {
        Ok(contents) => html! {
            .sided {
                div { (resources(&contents.resources, &query)) (outputs(&contents.outputs)) }
                div { (version(&page, head)) (providers(&contents)) }
            }
            (dependencies(&needs(&contents), &query))
        },
        Err(cause) => {
            html! { (notice(Tone::Info, html! { p { "Its resources cannot be shown: " (cause) "." } })) (version(&page, head)) }
        }
    };
    Ok(page.render(Tab::Contents, content))
}
