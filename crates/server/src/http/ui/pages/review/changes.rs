//! A plan's changes by resource, a page at a time.

use maud::{Markup, html};
use statekeep_api::{PlannedChange, Review, summary};

use super::Query;
use crate::http::ui::diff::{self, UNFOLDED};
use crate::http::ui::forms::{choice, text_field, with_query};
use crate::http::ui::parts::{card, empty, has, paged};

const PER_PAGE: usize = 100;

pub fn sections(Review { plan, content, values_withheld, .. }: &Review, query: &Query) -> Markup {
    let action = query.action.as_deref();
    let find = query.find.as_deref();
    let mut actions: Vec<&str> = content.changes.iter().map(summary::verb).collect();
    actions.sort_unstable();
    actions.dedup();
    let is_wanted = |it: &&PlannedChange| {
        action.is_none_or(|action| action == summary::verb(it)) && has(&it.address, find)
    };
    let wanted: Vec<_> = content.changes.iter().filter(is_wanted).collect();
    let address = |page: &str| {
        let query = [
            ("id", &*plan.id),
            ("action", action.unwrap_or_default()),
            ("find", find.unwrap_or_default()),
            ("page", page),
        ];
        with_query("/ui/review", &query) + "#changes"
    };
    let (shown, pager) = paged(&wanted, PER_PAGE, query.page, address);
    let is_filtered = wanted.len() < content.changes.len();
    let differences: Vec<_> =
        content.differences.iter().filter(|it| has(&it.address, find)).collect();
    html! {
        section.card #changes {
            h2 { "Changes" }
            @if let Some(cause) = values_withheld.as_ref().filter(|_| !content.empty) { p.muted { "No values are shown: " (cause) "." } }
            @if is_filtered || content.changes.len() > UNFOLDED {
                form.filter action="/ui/review#changes" {
                    input type="hidden" name="id" value=(plan.id);
                    (text_field("Address", "find", find, "Any part of it"))
                    (choice("Action", "action", action, "any", &actions))
                    button.quiet { "Filter" }
                }
            }
            @if is_filtered {
                p { "The filter leaves " (wanted.len()) " of " (content.changes.len()) " changes. "
                    a href={ (statekeep_api::pages::review(&plan.id)) "#changes" } { "Show all" } }
            }
            @if content.changes.is_empty() { (empty("It changes no resource and no output.", None)) }
            @for change in shown {
                (diff::change(summary::verb(change), &change.address, &summary::notes(change), &change.attributes, shown.len() <= UNFOLDED))
            }
            (pager)
        }
        @if !content.inputs.is_empty() {
            (card(summary::INPUTS, html! {
                @for it in &content.inputs {
                    (diff::change("input", &it.address, &[], &it.attributes, content.inputs.len() <= UNFOLDED))
                }
            }))
        }
        @if !differences.is_empty() {
            (card(summary::DIFFERENCES, html! {
                @for it in &differences {
                    (diff::change(summary::difference(&it.action), &it.address, &[], &it.attributes, differences.len() <= UNFOLDED))
                }
            }))
        }
    }
}
