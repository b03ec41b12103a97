//! The HTTP front ends. Handlers only translate; the rules are in the feature modules.

mod api;
mod backend;
mod cloud;
mod drain;
mod extract;
mod listener;
mod observe;
mod probes;
mod reply;
mod source;
mod ui;
mod upload;

use axum::Router;
use axum::http::{Extensions, HeaderMap, Uri};
use axum::middleware::from_fn_with_state;
use statekeep_api::Code;
use statekeep_error::{Error, Kind};
use strum::VariantNames;
use tokio_util::task::TaskTracker;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::compression::predicate::{Predicate, SizeAbove};

pub use self::cloud::cloud_route_list;
pub use self::listener::Listener;
use crate::app::App;

fn router(app: &App, requests: &TaskTracker) -> Router {
    Router::from(api::routes())
        .route(backend::ROUTE, axum::routing::any(backend::handle))
        .route(backend::OUTPUTS_ROUTE, axum::routing::get(backend::outputs))
        .merge(cloud::routes())
        .merge(ui::routes())
        .fallback(unknown_route)
        .method_not_allowed_fallback(async || wrong_method())
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest).compress_when(
            SizeAbove::new(256).and(|_, _, _: &HeaderMap, marks: &Extensions| {
                marks.get::<reply::Incompressible>().is_none()
            }),
        ))
        .layer(from_fn_with_state((app.clone(), requests.clone()), observe::observe))
        .with_state(app.clone())
}

/// Every method and route of the http backend and the JSON API.
pub fn route_list() -> Vec<(&'static str, String)> {
    let mut routes: Vec<_> =
        backend::Verb::VARIANTS.iter().map(|verb| (*verb, backend::ROUTE.into())).collect();
    routes.push(("GET", backend::OUTPUTS_ROUTE.into()));
    for (route, item) in api::routes().into_openapi().paths.paths {
        let methods = [
            ("GET", item.get),
            ("POST", item.post),
            ("PUT", item.put),
            ("PATCH", item.patch),
            ("DELETE", item.delete),
        ];
        let served = methods.into_iter().filter(|(_, operation)| operation.is_some());
        routes.extend(served.map(|(method, _)| (method, route.clone())));
    }
    routes
}

fn wrong_method() -> Error {
    Error::new(Kind::WrongMethod, Code::WrongMethod, "this route does not take that method")
}

/// A client with a mistyped address would read 404 as "no state" and plan to create everything.
async fn unknown_route(uri: Uri) -> Error {
    if uri.path().starts_with("/api/v1/") {
        Error::not_found("no such route; /api/v1/openapi.json lists them")
    } else {
        Error::invalid(
            Code::UnknownRoute,
            "no such route; a state's address is /state/PATH, such as /state/prod/network",
        )
    }
}
