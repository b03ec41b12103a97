//! The audit log, and verifying the store.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;
use statekeep_api::{
    AuditKey, CheckPage, ColumnPage, EventFilter, EventPage, Paging, SessionQuery,
};
use statekeep_error::Result;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::app::App;
use crate::audit;
use crate::http::extract::{Caller, Params};
use crate::operations::keys::verify;

pub fn routes() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_events))
        .routes(routes!(export))
        .routes(routes!(check_columns))
        .routes(routes!(public_key))
        .routes(routes!(list_refusals))
        .routes(routes!(verify))
}

/// Audit events, newest first.
#[utoipa::path(
    get, path = "/audit/events",
    params(EventFilter, Paging),
    responses((status = OK, body = EventPage))
)]
async fn list_events(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(filter): Params<EventFilter>,
    Params(paging): Params<Paging>,
) -> Result<Json<EventPage>> {
    audit::list(&app, &actor, filter, paging).await.map(Json)
}

/// The whole log as JSON Lines, ending with a fresh checkpoint.
#[utoipa::path(
    get, path = "/audit/export",
    responses((status = OK, content_type = "application/jsonl", body = String))
)]
async fn export(State(app): State<App>, Caller(actor): Caller) -> Result<Response> {
    let lines = audit::export(&app, &actor).await?;
    let lines = lines.inspect_err(|error| tracing::error!(%error, "an audit export was cut short"));
    Ok(([(header::CONTENT_TYPE, "application/jsonl")], Body::from_stream(lines)).into_response())
}

/// The events that searches would miss, since their columns were altered; a few seconds' worth per page.
#[utoipa::path(get, path = "/audit/misfiled", params(Paging), responses((status = OK, body = ColumnPage)))]
async fn check_columns(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(paging): Params<Paging>,
) -> Result<Json<ColumnPage>> {
    audit::check_columns(&app, &actor, paging).await.map(Json)
}

/// The key that verifies checkpoints.
#[utoipa::path(get, path = "/audit/public-key", responses((status = OK, body = AuditKey)))]
async fn public_key(State(app): State<App>, Caller(actor): Caller) -> Result<Json<AuditKey>> {
    audit::public_key(&app, &actor).await.map(Json)
}

/// The caller's own refused requests in one session, oldest first.
#[utoipa::path(
    get, path = "/refusals",
    params(SessionQuery, Paging),
    responses((status = OK, body = EventPage))
)]
async fn list_refusals(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(query): Params<SessionQuery>,
    Params(paging): Params<Paging>,
) -> Result<Json<EventPage>> {
    audit::refusals(&app, &actor, query.session, paging).await.map(Json)
}

/// Reopen stored versions and quarantined writes, a few seconds' worth per page.
#[utoipa::path(get, path = "/verify", params(Paging), responses((status = OK, body = CheckPage)))]
async fn verify(
    State(app): State<App>,
    Caller(actor): Caller,
    Params(paging): Params<Paging>,
) -> Result<Json<CheckPage>> {
    verify::verify(&app, &actor, paging).await.map(Json)
}
