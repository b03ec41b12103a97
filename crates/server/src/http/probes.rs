//! Routes for orchestrators and monitoring. They need no credentials.

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;

use crate::app::App;
use crate::error::Result;
use crate::store::{Single, sql};

/// The process is alive.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = String)))]
pub async fn health() -> &'static str {
    "ok\n"
}

/// The database answers.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = OK, body = String)))]
pub async fn ready(State(app): State<App>) -> Result<&'static str> {
    let head = sql("SELECT seq AS value FROM audit_head");
    head.one::<Single<i64>>(&mut app.store.read().await?).await.map(|_| "ok\n")
}

/// Metrics for Prometheus.
#[utoipa::path(get, path = "/metrics", security(()), responses((status = OK, body = String)))]
pub async fn metrics(State(app): State<App>) -> Result<impl IntoResponse> {
    let format = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, format)], app.metrics.render(&app.store).await?))
}
