//! The console, under `/ui/`. Only these routes read the session cookie. A page calls the same
//! operations as the JSON API, and has no script.

mod chart;
mod diff;
mod draft;
mod forms;
mod frame;
mod graph;
mod pages;
mod parts;
mod session;
mod sign_in;
pub mod terraform_login;

use axum::Router;
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get, post};
use statekeep_api::pages::OVERVIEW;
use statekeep_error::Error;

use self::session::Session;
use crate::app::App;

pub fn routes() -> Router<App> {
    let file =
        |kind, content: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], content));
    pages::routes()
        .route("/ui/sign-in", get(sign_in::form).post(sign_in::with_token))
        .route("/ui/sign-in/provider", get(sign_in::to_provider))
        .route(sign_in::CALLBACK, get(sign_in::from_provider))
        .route("/ui/example", get(sign_in::to_example))
        .route("/ui/sign-out", post(sign_in::sign_out))
        .route(terraform_login::AUTHORIZE, get(terraform_login::ask).post(terraform_login::allow))
        .route("/ui/style.css", file("text/css", include_str!("style.css")))
        .route("/ui/icon.svg", file("image/svg+xml", include_str!("icon.svg")))
        .route("/ui/{*unknown}", any(no_such_page))
        .method_not_allowed_fallback(no_such_page)
        .layer(axum::middleware::from_fn(frame::finish))
        .route(terraform_login::TOKEN, post(terraform_login::token))
        .route("/", get(front_door).fallback(super::unknown_route))
        .route("/ui", get(front_door).fallback(super::unknown_route))
}

/// It takes a session, so that a client with a mistyped address never reads it as "no state".
async fn no_such_page(_: Session) -> Error {
    Error::not_found("this address has no page; check the link, or start from the overview")
}

/// A request with credentials is a client's, whose address lacks its path.
async fn front_door(headers: HeaderMap, address: Uri) -> Response {
    match headers.contains_key(header::AUTHORIZATION) {
        true => super::unknown_route(address).await.into_response(),
        false => Redirect::to(OVERVIEW).into_response(),
    }
}
