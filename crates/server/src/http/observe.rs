//! What happens around every request: it runs to its end, and is logged and counted.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use statekeep_error::Error;
use statekeep_policy::Actor;
use tokio_util::task::TaskTracker;

use super::drain::drain_on_drop;
use super::listener::Peer;
use super::source::Source;
use crate::app::App;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "DELETE", "LOCK", "UNLOCK"];
const PROBES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
const MAX_LOGGED_PATH: usize = 600;

/// Filled in once the caller is known.
#[derive(Clone, Default)]
pub struct Authenticated(pub Arc<OnceLock<Actor>>);

pub async fn observe(
    State((app, requests)): State<(App, TaskTracker)>,
    request: Request,
    next: Next,
) -> Response {
    let started = Instant::now();
    let mut request = drain_on_drop(request);
    let caller = Authenticated::default();
    request.extensions_mut().insert(caller.clone());
    let method = METHODS.into_iter().find(|known| *known == request.method()).unwrap_or("other");
    let route = request.extensions().get::<MatchedPath>().cloned();
    let of_peer = |Peer(peer): &Peer| Source::of(*peer, request.headers(), &app.trusted_proxies);
    let source = request.extensions().get().map_or(Source(None), of_peer);
    request.extensions_mut().insert(source);
    let source = source.0.map(|address| address.to_string());
    let path: String = request.uri().path().chars().take(MAX_LOGGED_PATH).collect();

    // In a task of its own: a state that has arrived is stored even if its sender hangs up.
    let handled = requests.spawn(async move {
        let mut response = next.run(request).await;
        let route = route.as_ref().map_or("unknown", MatchedPath::as_str);
        let status = response.status().as_u16();
        let took = started.elapsed();
        app.metrics.observe(route, method, status, took);

        let error = response.extensions_mut().remove::<Error>();
        let (code, cause) = error.map(|error| (error.code.as_str(), error.to_string())).unzip();
        let actor = caller.0.get().map(|actor| actor.name.as_str());
        let micros = took.as_micros() as u64;
        macro_rules! log {
            ($level:ident) => {
                tracing::$level!(
                    method, path, status, actor, source, micros, code, cause, "request"
                )
            };
        }
        match status {
            500.. => log!(error),
            _ if code.is_some() => log!(warn),
            _ if PROBES.contains(&route) => log!(debug),
            _ => log!(info),
        }
        response
    });
    let mut response = handled.await.unwrap_or_else(|panic| {
        tracing::error!(%panic, "a request panicked");
        Error::fault(panic).into_response()
    });
    let headers = response.headers_mut();
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
