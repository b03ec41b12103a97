//! Pages for people, under `/ui/`. Only these read the session cookie.

mod page;
mod session;
mod sign_in;
pub mod terraform_login;

use axum::Router;
use axum::http::header;
use axum::routing::{get, post};

use crate::app::App;

pub fn routes() -> Router<App> {
    Router::new()
        .route("/ui/", get(sign_in::home))
        .route("/ui/sign-in", get(sign_in::form).post(sign_in::with_token))
        .route("/ui/sign-in/provider", get(sign_in::to_provider))
        .route(sign_in::CALLBACK, get(sign_in::from_provider))
        .route("/ui/sign-out", post(sign_in::sign_out))
        .route(terraform_login::AUTHORIZE, get(terraform_login::ask).post(terraform_login::allow))
        .route(
            "/ui/style.css",
            get(async || ([(header::CONTENT_TYPE, "text/css")], include_str!("style.css"))),
        )
        .layer(axum::middleware::map_response(page::finish))
        .route(terraform_login::TOKEN, post(terraform_login::token))
}
