//! One resource's masked change, in a review or between two versions.

use maud::{Markup, html};
use statekeep_api::AttributeChange;
use statekeep_formats::plan::UNKNOWN;

use super::parts::{Tone, badge};

/// More than this many changes on a page start folded.
pub const UNFOLDED: usize = 20;

pub fn tone(action: &str) -> Tone {
    match action {
        "destroy" | "replace" | "removed" | "vanished" => Tone::Bad,
        "create" | "import" | "added" => Tone::Good,
        "update" | "changed" | "forget" | "differs" | "appeared" => Tone::Warn,
        _ => Tone::Info,
    }
}

/// What is in brackets is a note, and no value.
pub fn value(text: &str) -> Markup {
    html! { @if text.starts_with('(') { i { (text) } } @else { (text) } }
}

fn attribute(AttributeChange { path, before, after }: &AttributeChange) -> Markup {
    html! {
        dt { (path) }
        dd {
            @if let Some(before) = before { del { span.unseen { "was " } (value(before)) } }
            @if let Some(after) = after { ins { span.unseen { "becomes " } (value(after)) } }
        }
    }
}

pub fn change(
    action: &str,
    address: &str,
    notes: &[String],
    attributes: &[AttributeChange],
    is_open: bool,
) -> Markup {
    let is_computed =
        |it: &&AttributeChange| action == "create" && it.after.as_deref() == Some(UNKNOWN);
    let (computed, set): (Vec<_>, Vec<_>) = attributes.iter().partition(is_computed);
    html! {
        details.change open[is_open] {
            summary {
                (badge(tone(action), action)) " " code { (address) }
                @if !notes.is_empty() { " " span.muted { (notes.join("; ")) } }
            }
            @if !set.is_empty() { dl.attributes { @for each in set { (attribute(each)) } } }
            @if !computed.is_empty() {
                p.muted { "Known after the apply: " (Vec::from_iter(computed.iter().map(|it| &*it.path)).join(", ")) }
            }
        }
    }
}
