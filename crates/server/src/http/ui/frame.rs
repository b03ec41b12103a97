//! What every page has around it, and the page that an error becomes.

use std::sync::{Arc, OnceLock};

use axum::extract::Request;
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use statekeep_api::{pages, words};
use statekeep_error::{Error, Kind};
use statekeep_policy::{Operation, Scope};
use strum::VariantArray;

use super::parts::sentence;
use super::session::Session;

const POLICY: &str = "default-src 'none'; style-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'self'";

#[derive(Clone, Copy, PartialEq, strum::Display, VariantArray)]
pub enum Section {
    Overview,
    Plans,
    Secrets,
    Alerts,
    Audit,
    Access,
    Health,
}

impl Section {
    /// Its route, unless it would only refuse the viewer.
    fn route(self, session: &Session) -> Option<&'static str> {
        let (route, operation, scope) = match self {
            Self::Overview => (pages::OVERVIEW, Operation::Introspect, Scope::Anywhere),
            Self::Plans => ("/ui/plans", Operation::ListPlans, Scope::Anywhere),
            Self::Secrets => ("/ui/secrets", Operation::ListSecrets, Scope::Anywhere),
            Self::Alerts => (pages::ALERTS, Operation::ListAlerts, Scope::Anywhere),
            Self::Audit => ("/ui/audit", Operation::ListEvents, Scope::Anywhere),
            Self::Access => ("/ui/access", Operation::Introspect, Scope::Anywhere),
            Self::Health => (pages::HEALTH, Operation::KeyStatus, Scope::Everywhere),
        };
        session.may(operation, scope).then_some(route)
    }
}

/// Filled in once a session is known, so that an error's page can show its navigation.
#[derive(Clone, Default)]
pub struct Viewer(pub Arc<OnceLock<Session>>);

fn document(title: &str, body: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · statekeep" }
                link rel="stylesheet" href="/ui/style.css";
                link rel="icon" href="/ui/icon.svg";
            }
            body { (body) }
        }
    };
    // Escaping leaves the characters with which a name could be made to read as another.
    Html(words::spelt_out(&page.0, |c| c != '\n' && words::steers(c))).into_response()
}

fn brand() -> Markup {
    html! { a.brand href=(pages::OVERVIEW) { img src="/ui/icon.svg" alt="" width="24" height="24"; "statekeep" } }
}

/// With no navigation, for signing in.
pub fn bare_page(title: &str, content: Markup) -> Response {
    document(title, html! { main.bare { (brand()) .card { h1 { (title) } (content) } } })
}

impl Session {
    pub fn page(&self, section: Option<Section>, title: &str, content: Markup) -> Response {
        let body = html! {
            a.skip href="#content" { "Skip to the content" }
            header.top {
                @if self.is_example {
                    p.example { strong { "Example data." } " All of it is made up, and goes when the demo stops." }
                }
                .bar {
                    (brand())
                    nav aria-label="Sections" {
                        @for each in Section::VARIANTS {
                            @if let Some(route) = each.route(self) {
                                a href=(route) aria-current=[(section == Some(*each)).then_some("page")] { (each) }
                            }
                        }
                    }
                    (self.form("/ui/sign-out", &[], html! {
                        span.who { span.unseen { "Signed in as " } (self.actor.name) }
                        button.quiet { "Sign out" }
                    }))
                }
            }
            main #content { (content) }
        };
        document(title, body)
    }
}

pub fn headline(error: &Error) -> &'static str {
    match error.kind {
        Kind::Denied => "You may not do that",
        Kind::Unauthenticated => "You are not signed in",
        Kind::NotFound | Kind::Gone => "That is not here",
        Kind::Unavailable | Kind::Fault => "The server could not do that",
        _ => "That did not work",
    }
}

fn error_page(error: &Error, session: Option<&Session>) -> Response {
    let title = headline(error);
    let message = html! { p role="alert" { (sentence(&error.message)) } };
    let Some(session) = session else {
        return bare_page(title, html! { (message) a.button href="/ui/sign-in" { "Sign in" } });
    };
    let content = html! {
        .card.lone {
            h1 { (title) }
            (message)
            p.actions {
                a.button href=(pages::OVERVIEW) { "Go to the overview" }
                @if error.kind == Kind::Denied { a.button.quiet href="/ui/access" { "See your access" } }
            }
        }
    };
    session.page(None, title, content)
}

/// Shows an error as a page, and sets the headers that every page needs.
pub async fn finish(mut request: Request, next: Next) -> Response {
    // A form's redirect counts as its action, and `terraform login` listens on localhost.
    let is_login = request.uri().path() == super::terraform_login::AUTHORIZE;
    let policy = format!("{POLICY}{}", if is_login { " http://localhost:*" } else { "" });
    let viewer = Viewer::default();
    request.extensions_mut().insert(viewer.clone());
    let mut response = next.run(request).await;
    if let Some(error) = response.extensions_mut().remove::<Error>() {
        response = (response.status(), error_page(&error, viewer.0.get())).into_response();
        response.extensions_mut().insert(error);
    }
    let headers = [
        (
            header::CONTENT_SECURITY_POLICY,
            HeaderValue::try_from(policy).unwrap_or(HeaderValue::from_static(POLICY)),
        ),
        (header::REFERRER_POLICY, HeaderValue::from_static("same-origin")),
    ];
    (headers, response).into_response()
}
