//! What every page has around it.

use axum::http::{HeaderValue, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

use crate::error::Error;

/// A form's redirect counts as its action, and `terraform login` listens on localhost.
const POLICY: &str = "default-src 'none'; style-src 'self'; form-action 'self' http://localhost:*; frame-ancestors 'none'; base-uri 'none'";

pub fn page(title: &str, content: Markup) -> Response {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · statekeep" }
                link rel="stylesheet" href="/ui/style.css";
            }
            body { main { header { "statekeep" } h1 { (title) } (content) } }
        }
    };
    Html(page.into_string()).into_response()
}

/// Shows an error as a page, and sets the headers that every page needs.
pub async fn finish(mut response: Response) -> Response {
    if let Some(error) = response.extensions_mut().remove::<Error>() {
        let content =
            html! { p role="alert" { (error.message) } p { a href="/ui/sign-in" { "Sign in" } } };
        response = (response.status(), page("That did not work", content)).into_response();
        response.extensions_mut().insert(error);
    }
    let headers = response.headers_mut();
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}
