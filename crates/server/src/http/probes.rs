//! Routes for orchestrators and monitoring. They need no credentials.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use statekeep_error::Result;

use crate::app::App;
use crate::keys;
use crate::operations::metrics;

/// The process is alive.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// The database answers, and the root key can be used.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = OK, body = String)))]
pub async fn ready(State(app): State<App>) -> Result<&'static str> {
    let active = keys::active(&mut app.store.read().await?).await?;
    app.keys.store.get(&app.store, active).await.map(|_| "ok\n")
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", security(()), responses((status = OK, body = String)))]
pub async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], metrics::render(&app).await?))
}
