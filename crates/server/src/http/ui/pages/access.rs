//! The viewer's own rights, and the server's tokens.

use axum::extract::State;
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;
use statekeep_api::pages::Tab;
use statekeep_api::{Grant, Time, Token};
use statekeep_error::Result;
use statekeep_policy::{Operation, Scope};

use crate::app::App;
use crate::http::ui::forms::{Asked, with_query};
use crate::http::ui::frame::Section;
use crate::http::ui::parts::{
    Tone, badge, card, code, facts, more, prose, provenance, table, text, when,
};
use crate::http::ui::session::Session;
use crate::identity::tokens;
use crate::operations::authenticate;

#[derive(Deserialize)]
pub struct Query {
    after: Option<String>,
}

fn grants(grants: &[Grant]) -> Markup {
    html! {
        @for same in grants.chunk_by(|a, b| a.paths == b.paths) {
            div { (Vec::from_iter(same.iter().map(|it| it.role.to_string())).join(", ")) " on " code { (same[0].paths) } }
        }
    }
}

fn row(token: &Token) -> [Markup; 4] {
    let standing = match (token.revoked_at, token.expires_at) {
        (Some(_), _) => badge(Tone::Plain, "revoked"),
        (_, Some(end)) if end <= Time::now() => badge(Tone::Plain, "expired"),
        (_, Some(end)) => html! { "expires " (when(end)) },
        (_, None) => text("never expires"),
    };
    let rights = html! { (grants(&token.grants)) @for network in &token.networks { .muted { "from " (network) } } };
    [
        text(&token.name),
        rights,
        html! { (when(token.created_at)) " by " (token.created_by) },
        standing,
    ]
}

pub async fn show(
    State(app): State<App>,
    session: Session,
    Asked(Query { after }): Asked<Query>,
) -> Result<Response> {
    let me = authenticate::whoami(&app, &session.actor).await?;
    let mut rows = vec![
        ("Name", text(&me.name)),
        ("Principal", code(&me.principal)),
        ("Roles", grants(&me.grants)),
    ];
    rows.extend(provenance(&me.provenance));
    rows.extend(me.source.iter().map(|source| ("Address", code(source))));
    rows.extend(me.expires_at.map(|end| ("Session ends", when(end))));
    rows.extend(me.unmet.iter().map(|cause| ("Not granted", prose(cause))));
    let content = html! {
        h1 { "Access" }
        .halves {
            (card("You", facts(rows)))
            @if session.may(Operation::ListAccess, Scope::Anywhere) {
                (card("Who has access to a path", html! {
                    form.filter action=(Tab::Access.route()) {
                        label { "Path" input name="path" required placeholder="prod/network" autocapitalize="none"; }
                        button.quiet { "Show" }
                    }
                }))
            }
        }
        @if session.may(Operation::ListTokens, Scope::Everywhere) {
            @let page = tokens::list(&app, &session.actor, super::rows_after(after)).await?;
            (card("Tokens", html! {
                (table(["Name", "Roles", "Made", "Standing"], page.tokens.iter().map(row)))
                (more("More", page.next.map(|next| with_query("/ui/access", &[("after", &next)]))))
                p.muted { (prose("`statekeep token create` makes one, and `statekeep token revoke` ends it and its sessions.")) }
            }))
        }
    };
    Ok(session.page(Some(Section::Access), "Access", content))
}
