//! What deserves a second look, worst first.

use maud::{Markup, html};
use statekeep_api::{Review, summary};

use crate::http::ui::forms::with_query;
use crate::http::ui::parts::{Tone, badge, card};

/// Of each kind. The rest are folded, so that many of one kind hide no other.
const UNFOLDED: usize = 5;

struct Risk<'a> {
    kind: &'a str,
    subject: &'a str,
    message: String,
}

fn gather(Review { content, readers, .. }: &Review) -> Vec<Risk<'_>> {
    let destroys = content.changes.iter().filter(|it| summary::is_destructive(it));
    let destroys =
        destroys.map(|it| (summary::verb(it), &*it.address, it.cause.clone().unwrap_or_default()));
    let found = content.risks.iter().map(|it| (&*it.kind, &*it.address, it.message.to_string()));
    let differences = content.differences.iter().map(|it| {
        (
            "unexplained",
            &*it.address,
            format!("{}, and the plan does not say why", summary::difference(&it.action)),
        )
    });
    let may_exist = content
        .may_exist
        .iter()
        .map(|it| ("may exist", &**it, "an unfinished apply was to create it".into()));
    let readers = readers.iter().map(|it| {
        (
            "reader",
            it.path.as_str(),
            format!("reads what changes: {}", summary::outputs(Some(&it.outputs))),
        )
    });
    let all = destroys.chain(found).chain(differences).chain(may_exist).chain(readers);
    all.map(|(kind, subject, message)| Risk { kind, subject, message }).collect()
}

pub fn section(review: &Review) -> Markup {
    let risks = gather(review);
    let cautions = summary::cautions(review);
    let item = |Risk { kind, subject, message }: &Risk| {
        let tone = if ["destroy", "replace", "open-port", "provisioner"].contains(kind) {
            Tone::Bad
        } else {
            Tone::Warn
        };
        let change = with_query("/ui/review", &[("id", &review.plan.id), ("find", subject)]);
        html! {
            li {
                (badge(tone, kind))
                span {
                    @if ["provider", "reader"].contains(kind) { code { (subject) } }
                    @else { a href={ (change) "#changes" } { code { (subject) } } }
                    " " (message)
                }
            }
        }
    };
    card(
        "Risks",
        html! {
            @if risks.is_empty() { p { "It destroys nothing, and no rule has found a risk in it." } }
            @for kind in risks.chunk_by(|a, b| a.kind == b.kind) {
                @let (first, rest) = kind.split_at(kind.len().min(UNFOLDED));
                ul.risks { @for risk in first { (item(risk)) } }
                @if !rest.is_empty() {
                    details.fine {
                        summary { (rest.len()) " more of the kind " (rest[0].kind) }
                        ul.risks { @for risk in rest { (item(risk)) } }
                    }
                }
            }
            @if !cautions.is_empty() { ul.cautions { @for caution in cautions { li { (caution) } } } }
        },
    )
}
